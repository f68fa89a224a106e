// Kernels whose items are independent. The same nests serve every target; only their spread differs.
#pragma once

#include "ir/map.hpp"
#include "ir/window.hpp"
#include "ir/winograd.hpp"
#include "schedules/common/nest.hpp"
#include "schedules/target.hpp"

namespace tilewright::schedules {

/// How items meet the machine.
struct Spread {
  /// The most lanes of a vector.
  int lanes = 1;
  /// On OpenCL the threads of a work-group; on the CPU about the vector operations of a task.
  int grain = 1;
};

/// A spread that suits most kernels of `elements` elements in all.
Spread default_spread(const Target& target, int element_bytes, int64_t elements);

/// Spreads a finished nest over (column vectors, rows), each item of which takes `work` vector operations.
ir::Kernel spread_items(Nest& nest, const Target& target, int grain, int work);

ir::Kernel map_kernel(const ir::Map& map, const Target& target, const Spread& spread);
ir::Kernel map_kernel(const ir::Map& map, const Target& target);

/// Each item computes `pixels` neighbours along x, and loads each input that they share once.
ir::Kernel window_kernel(const ir::Window& window, const Target& target, const Spread& spread, int pixels);

/// Each item transforms a whole tile in registers.
ir::Kernel transform_kernel(const ir::TileTransform& transform, const Target& target, const Spread& spread);

/// One output per item, straight from the operands as they lie.
ir::Kernel plain_kernel(const ir::Contraction& contraction, const Target& target);

}  // namespace tilewright::schedules
