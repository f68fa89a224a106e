// The kernels of every form but tiled contractions. All libraries share them.
#pragma once

#include "ir/rows.hpp"
#include "ir/window.hpp"
#include "ir/winograd.hpp"
#include "schedules/common/spread.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {

ir::Kernel map_kernel(const ir::Map& map, const Target& target, const Spread& spread);
ir::Kernel map_kernel(const ir::Map& map, const Target& target);
/// The items of several maps, one map after another.
ir::Kernel map_kernel(const std::vector<ir::Map>& maps, const Target& target, const Spread& spread);

/// The totals of `pixels` neighbours from `first` on, with `lanes` channels each. An input that they share is
/// loaded once.
struct WindowRun {
  Expr channel, line, first;
  int lanes, pixels;
};
Tile slide_window(LoopNest& nest, const ir::Window& window, const WindowRun& run, LoopKind over_lines);
/// The registers that this takes, without those for addresses.
int window_registers(const ir::Window& window, const Machine& machine, int lanes, int pixels);
/// For a GPU with few registers: vectors of 16 bytes or a texel, and the longest run that fits.
Spread mobile_window_spread(const ir::Window& window, const Target& target);

/// Each item computes a run of neighbours along x.
ir::Kernel window_kernel(const ir::Window& window, const Target& target, const Spread& spread);

inline ir::Kernel mobile_window_kernel(const ir::Window& window, const Target& target) {
  return window_kernel(window, target, mobile_window_spread(window, target));
}

/// Each item transforms a whole tile in registers.
ir::Kernel transform_kernel(const ir::TileTransform& transform, const Target& target, const Spread& spread);

/// One output per item, straight from the operands as they lie.
ir::Kernel plain_kernel(const ir::Contraction& contraction, const Target& target);

/// Lanes run along whichever of positions and columns lie together in memory. Several workers take turns
/// along a row, and join their parts through local memory.
ir::Kernel row_kernel(const ir::Rows& rows, const Target& target, const Spread& spread);
/// Gives each of a group's threads the totals of one row.
ir::Rows::Totals totals_in_group(LoopNest& nest, const ir::Rows& rows, const Target& target, int threads,
                                 const Expr& row);

}  // namespace tilewright::schedules
