// Reductions, softmax and normalisation.
#pragma once

#include "ir/rows.hpp"
#include "schedules/common/items.hpp"

namespace tilewright::schedules {

/// Vectors run along whichever of positions and columns lies together in memory. On OpenCL, `workers` threads
/// of a group share each reduction and combine their parts through local memory; `spread.grain` is a multiple
/// of them. On the CPU there is one worker.
ir::Kernel row_kernel(const ir::Rows& rows, const Target& target, const Spread& spread, int workers);

}  // namespace tilewright::schedules
