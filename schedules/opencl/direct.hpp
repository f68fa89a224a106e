// Contractions straight from global memory.
#pragma once

#include "schedules/opencl/group_tile.hpp"

namespace tilewright::schedules::opencl {

/// Each thread loads its own operands as vectors and leaves sharing to the caches. That suits short
/// reductions, matrices of one row, and devices whose local memory is no faster than their caches.
Scheme direct_scheme();

/// What a library may vary in such a kernel.
struct DirectOptions {
  /// Vectors along k that a thread loads before it multiplies.
  int unroll = 1;
};

Kernels direct_kernels(const ir::Contraction& contraction, const GroupTile& tile,
                       const DirectOptions& options, const Target& target, ir::Operands& operands);

}  // namespace tilewright::schedules::opencl
