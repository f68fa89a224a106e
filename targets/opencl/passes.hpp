// OpenCL C from lowered loops.
#pragma once

#include "targets/generator.hpp"
#include "targets/lower.hpp"

namespace tilewright::targets {

/// Runs the passes below in order. Equal kernels get byte-identical source, and a name that is a hash of it.
GeneratedKernel generate_opencl(const ir::Pipeline& pipeline, const ir::Kernel& kernel);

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
/// Before it, a kernel touches no buffer but its constants.
inline constexpr const char* kTurnCall = "turn";
/// (the load of thread 0).
inline constexpr const char* kBlockReadCall = "subgroup_block_read";
/// (array, start, step, loop): a pointer into a global array, or without one a number. If `step` is not 0,
/// the loop that comes next adds that each time round.
inline constexpr const char* kCursorCall = "cursor";
/// (x, y, whether that is sure to be inside): the address of the four lanes of one texel.
inline constexpr const char* kWholeTexelCall = "whole_texel";

/// Does in float16 what gives the same result there: one sum or product of halves that is then rounded to
/// half, and a clamp before such a rounding.
Stmt narrow_to_half(const Stmt& body);

/// Takes the allocations of local memory out of the loops and into `arrays`. Arrays that are never alive
/// together share their bytes. With `double_buffer`, those that a loop refills get two copies.
Stmt lay_out_local_arrays(const Stmt& body, bool double_buffer, LocalArrays& arrays);

/// Where a loop fills local arrays and then reads them, loads the next step's values into registers before it
/// works on this step's, so that the work hides the loads' latency.
Stmt prefetch_local_arrays(const Stmt& body, const LocalArrays& arrays);

/// Puts a barrier between two loops over threads only where one writes local memory that the other touches.
/// Work outside any such loop is given to thread 0.
Stmt insert_barriers(const Stmt& body, const LocalArrays& arrays);

/// Where a group is one subgroup of `width` threads: makes Intel's block read of each 32-bit load at which
/// thread t reads base + t, and which all threads are sure to reach together.
Stmt use_block_reads(const Stmt& body, int width);

/// Computes each index once, outside the loops that do not change it. Global arrays are reached through
/// cursors, at constant offsets. The loops over groups and over the `threads` give way to the variables
/// "group" and "thread".
Stmt share_indices(const Stmt& body, int threads);

/// Outside any loop or branch, moves the loads from `constants` into private arrays to the start, with what
/// only asks for lines, and puts a kTurnCall after them. They are then on their way while the kernel works on
/// its inputs, or waits for them.
Stmt load_constants_first(const Stmt& body, const std::set<std::string>& constants);

}  // namespace tilewright::targets
