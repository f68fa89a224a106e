#include "schedules/opencl/direct.hpp"

#include <algorithm>
#include <cmath>

#include "ir/elementwise.hpp"

namespace tilewright::schedules::opencl {
namespace {

using ir::ceil_div;
using ir::Contraction;

std::vector<Knob> knobs(const Contraction& c, const Target& /*target*/) {
  std::vector<Knob> result = group_tile_knobs(c);
  result.push_back(knob_up_to("unroll", {1, 2, 3, 4}, c.depth / depth_lanes(c)));
  return result;
}

Refusal refusal(const Contraction& c, const Target& target, const Config& config) {
  const GroupTile tile(c, config);
  const int values = knob(config, "unroll") * depth_lanes(c);
  if (tile.slices * values >= 2 * c.depth / tile.parts) return "its step is more than twice the depth";
  if (tile.sums() + values * (tile.tile_rows + tile.tile_vectors * tile.lanes) > 192)
    return "its tile and operands do not fit in registers";
  return tile.refusal(target, 0);
}

/// Every load is a trip to the first-level cache at best.
double estimate(const Contraction& c, const Target& target, const Config& config) {
  const GroupTile tile(c, config);
  const double unroll = knob(config, "unroll");
  const double values = unroll * depth_lanes(c);
  const double steps = 1.0 * c.taps * ceil_div(c.depth / tile.parts, static_cast<int>(values) * tile.slices);
  const double warps = tile.warps();
  const double lhs_loads = unroll * tile.tile_rows;
  const double rhs_loads = values * tile.tile_vectors;
  const double instructions = values * tile.sums() + lhs_loads * (c.taps > 1 ? 4 : 2) + rhs_loads + 8;
  // A load takes a cycle for each cache line that the warp touches.
  const double warp_columns = std::min(tile.column_threads, 32);
  const double warp_rows = std::min<double>(tile.row_threads, 32 / warp_columns);
  const double warp_slices = std::min<double>(tile.slices, 32 / (warp_columns * warp_rows));
  const double lines = lhs_loads * std::max(3.0, c.lhs_is_packed ? warp_rows : 1) +
                       rhs_loads * std::max(3.0, warp_slices * std::ceil(warp_columns / 8));
  const double fetched = 4.0 * (tile.block_rows() + tile.block_columns()) * values * tile.slices;
  const double throughput = std::max({warps * instructions / 4, warps * lines, fetched / 28});
  // Nothing is fetched ahead, and a driver issues only some eight loads before it waits for the first.
  const double latency = 450 * std::ceil((lhs_loads + rhs_loads) / 8) + 1.2 * instructions;

  const double registers = tile.sums() + values * (tile.tile_rows + tile.tile_vectors * tile.lanes) + 24;
  return tile.cycles(target, {steps, throughput, latency, registers, 32, 700});
}

Config default_config(const Contraction& c, const Target& target) {
  const std::vector<Knob> grid = narrowed(knobs(c, target), {{"tile_rows", {1, 2, 4}},
                                                             {"tile_vectors", {1, 2}},
                                                             {"row_threads", {1, 4, 8, 16, 32}},
                                                             {"column_threads", {1, 2, 4, 8, 16}},
                                                             {"parts", {1, 4}}});
  return cheapest(grid, c, target, refusal, estimate);
}

Kernels build(const Contraction& c, const Target& target, const Config& config, ir::Operands& operands) {
  const GroupTile tile(c, config);
  return with_parts(c, tile, target, operands, [&](const Contraction& part) {
    return direct_kernels(part, tile, {knob(config, "unroll"), has_half_products(c, target)}, target,
                          operands);
  });
}

}  // namespace

int depth_lanes(const Contraction& c) { return c.lhs_is_packed && c.depth % 4 == 0 ? 4 : 1; }

bool has_half_products(const Contraction& c, const Target& target) {
  return c.half_storage && target.device.has_extension("cl_khr_fp16");
}

Kernels direct_kernels(const Contraction& c, const GroupTile& tile, const DirectOptions& options,
                       const Target& target, ir::Operands& operands) {
  const int lanes = depth_lanes(c);
  const int step_depth = lanes * options.unroll * tile.slices;
  const int padded_depth = ir::round_up(c.depth, step_depth);
  const int panel_width = tile.own_columns ? tile.tile_vectors * tile.lanes : tile.block_columns();
  const ir::PackedRhs rhs = ir::pack_rhs(operands, c, panel_width, padded_depth, c.taps * padded_depth);
  GroupNest group(c, tile);
  Nest& nest = group.nest;
  const Halide::Type type = ir::compute_type(c.result);
  const Halide::Type product_type = options.half_products ? Halide::Float(16) : type;

  const auto weight = [&](const Expr& column, const Expr& k, const Expr& step, const Expr& tap) {
    const Expr panel = !tile.own_columns
                           ? group.column_block
                           : Halide::min(group.column_block * tile.column_threads + group.column_thread,
                                         ceil_div(c.columns, panel_width) - 1);
    return rhs.at(group.batch, panel, tap * padded_depth + step * step_depth + k, column);
  };
  const Halide::Var x("x");
  const Halide::Var y("y");
  const Halide::Var step("step");
  const Halide::Var tap_index("tap");
  Halide::Func staged = nest.new_function("rhs_block");
  if (options.stage_weights) staged(x, y, step, tap_index, nest.axis(1)) = weight(x, y, step, tap_index);

  const auto first_k = [&](const Expr& vector) { return (group.slice * options.unroll + vector) * lanes; };
  Stage left = nest.hold("left", {{options.unroll, tile.tile_rows}, lanes, 2}, [&](const Coordinates& at) {
    const Expr k = at[2] * step_depth + first_k(at[0]);
    const Expr exists = padded_depth == c.depth ? Halide::cast<bool>(true) : k < c.depth;
    return Halide::cast(product_type,
                        ir::zero_unless(exists, c.lhs(group.batch, group.readable_row(group.local_row(at[1])),
                                                      at[3], k + nest.lane())));
  });
  Stage right =
      nest.hold("right", {{tile.tile_vectors, lanes, options.unroll}, 0, 2}, [&](const Coordinates& at) {
        const Expr column = tile.own_columns ? at[0] * tile.lanes + nest.lane() : group.local_column(at[0]);
        const Expr k = first_k(at[2]) + at[1];
        return Halide::cast(product_type, options.stage_weights
                                              ? staged(column, k, at[3], at[4], nest.axis(1))
                                              : weight(column, k, at[3], at[4]));
      });

  const int values = lanes * options.unroll;
  const int terms = options.half_products ? values : 1;
  const Halide::RDom r =
      reduction_domain("k", {values / terms, padded_depth / step_depth, c.tap_width, c.taps / c.tap_width});
  const Expr tap = r.w * c.tap_width + r.z;
  Stage sum = nest.accumulate("sum", {{tile.tile_vectors, tile.tile_rows}}, ir::literal(type, 0), r,
                              [&](const Expr& total, const Coordinates& at) {
                                Expr products;
                                for (int term = 0; term < terms; ++term) {
                                  const Expr k = r.x * terms + term;
                                  const Expr product = left.in_lane(k % lanes, {k / lanes, at[1], r.y, tap}) *
                                                       right({at[0], k % lanes, k / lanes, r.y, tap});
                                  products = term == 0 ? product : products + product;
                                }
                                return total + Halide::cast(type, products);
                              });
  sum.func.update().unroll(r.x);
  if (options.stage_weights) {
    // The loop over threads goes inside those of the reduction, so that the group takes each step together.
    sum.func.update().reorder(nest.axis(0), r.y, r.z, r.w);
    fill_together(staged, tile.block_columns(), step_depth, tile.lanes, true, tile.threads());
    staged.compute_at(sum.func, r.y);
  }
  const Halide::LoopLevel each_step =
      options.stage_weights ? Halide::LoopLevel(sum.func, nest.axis(0)) : Halide::LoopLevel(sum.func, r.y);
  left.func.compute_at(each_step);
  right.func.compute_at(each_step);

  return after_packing(rhs, target, group.finish(sum));
}

Scheme direct_scheme() {
  return {"direct", Library::OpenCl, "register tiles fed by vector loads",
          nullptr,  knobs,           default_config,
          refusal,  estimate,        build};
}

}  // namespace tilewright::schedules::opencl
