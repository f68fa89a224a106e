#include "schedules/opencl/own_panel.hpp"

#include <numeric>

namespace tilewright::schedules::opencl::own_panel {

using ir::Contraction;

std::vector<Knob> knobs(const Contraction& c, int most_slices) {
  const int vectors = ir::ceil_div(c.columns, column_lanes(c));
  const int depth_vectors = c.depth / depth_lanes(c);
  return {knob_up_to("tile_rows", {1, 2, 3, 4, 5, 6, 8}, c.rows),
          knob_up_to("tile_vectors", {1, 2, 4}, vectors),
          knob_up_to("row_threads", {1, 2, 4, 8, 16, 32, 64}, c.rows),
          knob_up_to("column_threads", {1, 2, 4, 8, 16, 32}, vectors),
          knob_up_to("slices", {1, 2, 4, 8}, std::min(most_slices, depth_vectors)),
          knob_up_to("unroll", {1, 2, 3, 4}, depth_vectors)};
}

Config fit(const std::vector<Knob>& space, Wish wish, const Contraction& c, const Target& target) {
  // A step that does not divide the depth would need a test, and waste its tail.
  const int depth_vectors = c.depth / depth_lanes(c);
  wish.unroll = depth_vectors <= 3 ? depth_vectors : std::gcd<int64_t>(depth_vectors, wish.unroll);
  wish.row_threads = std::min<int64_t>(wish.row_threads, ir::ceil_div(c.rows, wish.tile_rows));
  wish.column_threads =
      std::min<int64_t>(wish.column_threads, ir::ceil_div(c.columns, wish.tile_vectors * column_lanes(c)));
  for (;;) {
    Config config = nearest_config(space, {wish.tile_rows, wish.tile_vectors, wish.row_threads,
                                           wish.column_threads, wish.slices, wish.unroll});
    int64_t& threads = wish.column_threads > 1 ? wish.column_threads
                       : wish.row_threads > 1  ? wish.row_threads
                                               : wish.slices;
    if (threads <= 1 || !refusal(c, target, config)) return config;
    threads /= 2;
  }
}

Refusal refusal(const Contraction& c, const Target& target, const Config& config) {
  const GroupTile tile(c, config);
  // Mobile GPUs give a thread 64 registers or so, and spill the rest to memory.
  if (tile.sums() > 64) return "its tile has more than 64 sums";
  return tile.refusal(target, 0);
}

double estimate(const Contraction& c, const Target& target, const Config& config) {
  const GroupTile tile(c, config);
  // Each multiply-add bears its share of the loads of its row and its column.
  return padded_work(c, tile, target) * (1 + 4.0 / tile.tile_rows + 4.0 / (tile.tile_vectors * tile.lanes)) /
         32;
}

Kernels build(const Contraction& c, const Target& target, const Config& config, ir::Operands& operands) {
  GroupTile tile(c, config);
  tile.own_columns = true;
  return direct_kernels(c, tile, {knob(config, "unroll"), has_half_products(c, target)}, target, operands);
}

double threads_per_unit(const Contraction& c, const Target& target, int64_t rows, int64_t vectors) {
  return 1.0 * c.batches * ir::ceil_div(c.rows, rows) * ir::ceil_div(c.columns, vectors * column_lanes(c)) /
         target.device.compute_units;
}

}  // namespace tilewright::schedules::opencl::own_panel
