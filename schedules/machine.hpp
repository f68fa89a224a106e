// What the schedules assume of a machine when they estimate a kernel's time. These are rough figures from the
// vendors' guides and from Mesa's compilers. They choose defaults, and tuning corrects them.
#pragma once

#include "schedules/target.hpp"

namespace tilewright::schedules {

/// Times are in cycles, amounts are those of one compute unit, and a register has 32 bits.
struct Machine {
  /// The threads that run in step, and how many such warps a unit can hold and can issue for in a cycle.
  int warp = 1, resident_warps = 1, issue_width = 1;
  double registers = 0, local_bytes = 0;
  /// Of a load from global memory, and of a launch.
  double load_latency = 0, launch = 0;
  /// Bytes a cycle: for operands that many groups share, and for a tensor that passes through once.
  double cache_rate = 0, streaming_rate = 0;
  /// A thread gets its registers in multiples of the first, and spills beyond the second.
  int register_granule = 8, thread_registers = 255;
  /// Whether one instruction does two multiply-adds of halves.
  bool pairs_halves = false;
  /// What a small kernel's addresses, tests and loads in flight take.
  int address_registers = 16;
  /// Whether the compiler issues all the loads of a step before its arithmetic, and so holds them all at
  /// once.
  bool hoists_loads = false;
  /// A tensor of up to this size is still in the last cache when the next kernel reads it. 0 if unknown.
  double cache_bytes = 0;
  /// The threads of a warp, where they can exchange floats with no local memory. Otherwise 1.
  int exchanging_threads = 1;
  /// Whether a load after a branch waits for those before it, so that clamped addresses beat guards.
  bool waits_at_branches = false;
  /// Whether it is so wide that a product of a few rows fills it only if up to 128 threads share each sum.
  bool slices_finely = false;

  /// How many threads a unit holds at once, if each needs this many registers.
  int threads_with(int needed) const;
  /// The same for groups of `threads`, each with that much local memory. It is at least 1.
  int groups_with(int needed, int threads, int64_t local_bytes_needed = 0) const;
};

/// The family that the device's name shows. Otherwise, as on a stand-in, the commonest of the target's
/// library.
const Machine& machine_of(const Target& target);

/// The cycles of a kernel that only streams `bytes` through the caches.
double streaming_cycles(const Target& target, double bytes);

}  // namespace tilewright::schedules
