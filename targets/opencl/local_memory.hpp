// The passes that deal with local memory: where its arrays lie, how they are filled ahead, and where the
// barriers go. They run in this order.
#pragma once

#include <map>

#include "targets/lower.hpp"

namespace tilewright::targets {

struct LocalArray {
  Halide::Type type;
  /// Of one copy.
  int elements = 0;
  /// Whether steps of a loop alternate between two copies.
  bool doubled = false;
  /// Bytes, within the kernel's one block of local memory.
  int64_t begin = 0, end = 0;
};
using LocalArrays = std::map<std::string, LocalArray>;

inline constexpr const char* kBarrierCall = "local_barrier";

/// Takes the allocations of local memory out of the loops and into `arrays`. Arrays that are never alive
/// together share their bytes. With `double_buffer`, those that a loop refills get two copies.
Stmt lay_out_local_arrays(const Stmt& body, bool double_buffer, LocalArrays& arrays);

/// Where a loop fills local arrays and then reads them, loads the next step's values into registers before it
/// works on this step's, so that the work hides the loads' latency.
Stmt prefetch_local_arrays(const Stmt& body, const LocalArrays& arrays);

/// Puts a barrier between two loops over threads only where one writes local memory that the other touches.
/// Work outside any such loop is given to thread 0.
Stmt insert_barriers(const Stmt& body, const LocalArrays& arrays);

}  // namespace tilewright::targets
