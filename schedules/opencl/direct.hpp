// Contractions straight from global memory. Each thread loads its own operands as vectors and leaves sharing
// to the caches. That suits short reductions, matrices of one row, and devices whose local memory is no
// faster than their caches.
#pragma once

#include "schedules/opencl/group_tile.hpp"

namespace tilewright::schedules {

ContractionTemplate direct_template();

/// With `stages_weights` the group copies each step's weights into local memory, and all its threads read
/// them there.
Kernels direct_kernels(const GroupTile& tile, bool stages_weights, ir::Operands& operands);

}  // namespace tilewright::schedules
