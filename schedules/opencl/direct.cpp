#include "schedules/opencl/direct.hpp"

#include <cmath>

#include "ir/elementwise.hpp"

namespace tilewright::schedules {
namespace {

struct Direct : Stepped<Direct> {
  static constexpr TemplateInfo kInfo = {"direct", 1, Library::OpenCl, "register tiles fed by vector loads"};

  Space<Tiling> space() const {
    Space<Tiling> grid = grid_space(c);
    if (n.rows <= 4 && machine.slices_finely)
      std::ranges::find(grid.entries, "slices", &Space<Tiling>::Entry::name)->values =
          up_to({1, 2, 4, 8, 16, 32, 48, 64, 96, 128}, n.reduction / 4);
    return grid.with({{"unroll", &Tiling::unroll, up_to({1, 2, 3, 4}, n.depth / depth_lanes(c))}});
  }

  int registers(const GroupTile& tile) const {
    return tile.sums() + tile.unroll * depth_lanes(c) * (tile.tile_rows + tile.tile_vectors * tile.lanes);
  }

  Refusal refusal(const Tiling& tiling) const {
    const GroupTile tile(*this, tiling);
    if (tile.slices * tile.unroll * depth_lanes(c) >= 2 * n.depth / tile.parts)
      return "its step is more than twice the depth";
    if (registers(tile) > 192) return "its tile and operands do not fit in registers";
    return tile.refusal(0);
  }

  GroupTile tile_of(const Tiling& tiling) const { return {*this, tiling}; }

  /// Every load is a trip to the first-level cache at best.
  StepCost step_cost(const GroupTile& tile) const {
    const int values = tile.unroll * depth_lanes(c);
    const double steps = 1.0 * c.taps * ceil_div(n.depth / tile.parts, values * tile.slices);
    const double warps = ceil_div(tile.threads(), machine.warp);
    const double lhs_loads = tile.unroll * tile.tile_rows, rhs_loads = values * tile.tile_vectors;
    const double instructions = values * (tile.sums() + tile.tile_rows * c.lhs_work) +
                                lhs_loads * (c.taps > 1 ? 4 : 2) + rhs_loads + 8;
    // A load takes a cycle for each cache line that the warp touches.
    const double warp_columns = std::min(tile.column_threads, machine.warp);
    const double warp_rows = std::min<double>(tile.row_threads, machine.warp / warp_columns);
    const double warp_slices = std::min<double>(tile.slices, machine.warp / (warp_columns * warp_rows));
    const double lines = lhs_loads * std::max(3.0, c.lhs_is_packed ? warp_rows : 1) +
                         rhs_loads * std::max(3.0, warp_slices * std::ceil(warp_columns / 8));
    const double fetched = 4.0 * (tile.block_rows() + tile.block_columns()) * values * tile.slices;
    const double throughput =
        std::max({warps * instructions / machine.issue_width, warps * lines, fetched / machine.cache_rate});
    // Nothing is fetched ahead, and a driver issues only some eight loads before it waits for the first.
    const double latency = machine.load_latency * std::ceil((lhs_loads + rhs_loads) / 8) + 1.2 * instructions;
    return {steps,
            throughput,
            latency,
            registers(tile) + 24.0,
            machine.resident_warps / 2.0,
            machine.load_latency + 250,
            values * tile.slices};
  }

  Tiling initial() const {
    return space()
        .narrowed({{&Tiling::tile_rows, {1, 2, 4}},
                   {&Tiling::tile_vectors, {1, 2}},
                   {&Tiling::row_threads, {1, 4, 8, 16, 32}},
                   {&Tiling::column_threads, {1, 2, 4, 8, 16}},
                   {&Tiling::parts, {1, 4}}})
        .cheapest(*this);
  }

  Kernels build(const Tiling& tiling, ir::Operands& operands) const {
    return direct_kernels({*this, tiling}, false, operands);
  }
};

/// One step of one thread. `weight` takes a column and a depth within the step.
void multiply_step(const Group& group, const Tile& sum, const Expr& tap, const Expr& start, int lanes,
                   const std::function<Expr(const Expr&, const Expr&)>& weight) {
  const GroupTile& tile = group.tile;
  const ir::Contraction& c = group.c;
  const bool in_half = c.half_products;
  const Halide::Type type = in_half ? Halide::Float(16) : sum.array.type;
  const auto first_k = [&](const Expr& vector) { return (group.slice * tile.unroll + vector) * lanes; };
  const Tile left =
      group.nest.hold({{tile.unroll, tile.tile_rows}, lanes, "left"}, [&](const Coordinates& at) {
        const Expr k = start + first_k(at[0]);
        const Expr exists =
            c.depth % (lanes * tile.unroll * tile.slices) == 0 ? Halide::cast<bool>(true) : k < c.depth;
        return Halide::cast(
            type, ir::zero_unless(exists, c.lhs(group.batch, group.readable_row(group.local_row(at[1])), tap,
                                                k + lane())));
      });
  const Tile right = group.nest.hold(
      {{tile.tile_vectors, lanes, tile.unroll}, tile.lanes, "right"}, [&](const Coordinates& at) {
        return Halide::cast(type, weight(group.local_column(at[0]), first_k(at[2]) + at[1]));
      });
  const int values = lanes * tile.unroll;
  const auto step = [&](const Expr& total, const Expr& k, const Coordinates& at) {
    return c.accumulate(total, left({k / lanes, at[1]}, k % lanes), right({at[0], k % lanes, k / lanes}));
  };
  group.nest.loop(LoopKind::Unrolled, in_half ? 1 : values, [&](const Expr& k) {
    group.nest.update(sum, [&](const Coordinates& at) {
      if (!in_half) return step(sum(at), k, at);
      Expr part = ir::literal(type, 0);
      for (int term = 0; term < values; ++term) part = step(part, term, at);
      return sum(at) + Halide::cast(sum.array.type, part);
    });
  });
}

}  // namespace

Kernels direct_kernels(const GroupTile& tile, bool stages_weights, ir::Operands& operands) {
  const int lanes = depth_lanes(tile.c), step_depth = lanes * tile.unroll * tile.slices;
  const int panel_width = tile.block_columns();
  const GroupOptions options = {.panel_width = panel_width,
                                .depth_unit = step_depth,
                                .registers = machine_of(tile.target).thread_registers};
  return group_kernels(tile, options, operands, [&](const Group& group, const Tile& sum) {
    const ir::Contraction& c = group.c;
    LoopNest& nest = group.nest;
    const Size steps = ceil_div(c.depth, step_depth);
    const auto step = [&](const Coordinates& r) {
      const Expr tap = r[0] * c.tap_width + r[1], start = r[2] * step_depth;
      const auto weight = [&](const Expr& column, const Expr& k) {
        return group.rhs.at(group.batch, group.column_block, tap * (steps * step_depth) + start + k, column);
      };
      if (!stages_weights) return multiply_step(group, sum, tap, start, lanes, weight);
      const ir::Array block =
          nest.allocate(ir::compute_type(c.operand), panel_width * step_depth, te::Space::Local);
      group.fill_together(panel_width, step_depth, tile.lanes, true, [&](const Expr& x, const Expr& y) {
        nest.assign(block, y * panel_width + x, weight(x, y));
      });
      nest.in_threads([&] {
        multiply_step(group, sum, tap, start, lanes,
                      [&](const Expr& x, const Expr& y) { return block[y * panel_width + x]; });
      });
    };
    // Written out, the steps of a short sum can all load their weights at the kernel's start.
    const bool is_short = tile.target.has_ptx() && (c.weights || c.narrow) && c.taps == 1 &&
                          tile.tile_rows == 1 && steps.is_fixed() &&
                          steps.fixed() * lanes * tile.unroll * tile.sums() <= ir::kMostEarlyValues;
    const auto reduce = [&] {
      if (!is_short) return nest.loops(LoopKind::Serial, {c.taps / c.tap_width, c.tap_width, steps}, step);
      for (int index = 0; index < steps.fixed(); ++index) step({0, 0, index});
    };
    stages_weights ? reduce() : nest.in_threads(reduce);
  });
}

ContractionTemplate direct_template() { return template_of<Direct>(); }

}  // namespace tilewright::schedules
