// Whether a package's parts fit together.
#pragma once

#include "runtime/package.hpp"

namespace tilewright {

/// Throws InputError for an index, a size or a view that is out of range. What passes can be allocated, read
/// and written within bounds; what its code does is another matter.
void validate(const Package& package);

}  // namespace tilewright
