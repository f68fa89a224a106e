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

  /// How many threads a unit holds at once, if each needs this many registers.
  int threads_with(int needed) const;
};

/// The family that the device's name shows. Otherwise, as on a stand-in, the commonest of the target's
/// library.
const Machine& machine_of(const Target& target);

/// The cycles of a kernel that only streams `bytes` through the caches.
double streaming_cycles(const Target& target, double bytes);

}  // namespace tilewright::schedules
