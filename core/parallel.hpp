// Coarse parallel loops for compile-time work and the reference. Kernels use their Session's threads instead.
#pragma once

#include <cstdint>
#include <functional>

namespace tilewright {

/// The number of cores that this process may run on.
int available_cores();

/// Calls `body(index)` for each index below `count`, on all cores, and rethrows the first exception.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

/// The same on other threads, while this one calls `poll` with the number done: ten times a second, and at
/// the end. If `poll` throws, no more are begun.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body,
                  const std::function<void(int64_t)>& poll);

}  // namespace tilewright
