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
  /// Multiplies and adds a step's values in half precision, and only the sum of steps in float32.
  bool half_products = false;
  /// The group copies each step's weights into local memory, and all its threads read them there.
  bool stage_weights = false;
};

/// The lanes of the vectors in which the lhs is loaded.
int depth_lanes(const ir::Contraction& contraction);

/// Whether the operands are stored in half and the device computes in it.
bool has_half_products(const ir::Contraction& contraction, const Target& target);

Kernels direct_kernels(const ir::Contraction& contraction, const GroupTile& tile,
                       const DirectOptions& options, const Target& target, ir::Operands& operands);

}  // namespace tilewright::schedules::opencl
