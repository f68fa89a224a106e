// Judges a variant on the inputs that its package stores.
#pragma once

#include <functional>

#include "runtime/package.hpp"

namespace tilewright {

/// Throws a DeviceError that says what is wrong, unless `run` gives the stored outputs.
void run_self_test(const SelfTest& test, const std::function<TensorMap(const SelfTest&)>& run);

}  // namespace tilewright
