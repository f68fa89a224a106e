// Goes through a package's variants until one runs, and gives right answers.
#pragma once

#include <functional>

#include "runtime/session.hpp"

namespace tilewright {

/// `open` makes a session of one variant, in place of the last, and `try_out` runs that. The last one opened
/// is the choice. If none will do, a DeviceError says why for each.
VariantChoice open_best_variant(Package package, const SessionOptions& options,
                                const std::function<void(Package)>& open,
                                const std::function<TensorMap(const SelfTest&)>& try_out);

}  // namespace tilewright
