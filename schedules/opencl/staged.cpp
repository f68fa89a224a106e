#include "schedules/opencl/staged.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"
#include "schedules/opencl/group_tile.hpp"

namespace tilewright::schedules::opencl {
namespace {

using Halide::Var;
using ir::ceil_div;
using ir::Contraction;

/// Threads read the lhs four values at a time: a quad. These are values of k, or with the knob row_lanes they
/// are rows. Rows take a transposing copy but far fewer registers, which large tiles need.
constexpr int kQuad = 4;
/// The most vectors that one thread copies in a step. With prefetching they all sit in registers.
constexpr int kMostCopies = 16;
/// The most products of an inlined depthwise convolution that one thread writes out for a step.
constexpr int kMostInlinedTaps = 36;

/// An odd number of quads a line puts neighbouring lines in different banks.
int bank_safe(int line) { return line + (line / kQuad % 2 == 0 ? kQuad : 0); }

struct Staging {
  Staging(const Contraction& c, const Config& config)
      : tile(c, config),
        quads(knob(config, "quads")),
        prefetch(static_cast<ir::Prefetch>(knob(config, "prefetch"))),
        depth(tile.slices * quads * kQuad),
        steps(ceil_div(c.reduction() / tile.parts, depth)),
        lhs_lanes(c.lhs_is_packed && c.depth % kQuad == 0 ? kQuad : 1),
        lhs_pitch(bank_safe(by_rows() ? tile.block_rows() : depth)),
        operand_bytes(ir::compute_type(c.operand).bytes()) {}

  bool by_rows() const { return tile.row_lanes > 1; }
  int lhs_copies() const { return ceil_div(tile.block_rows() * depth / lhs_lanes, tile.threads()); }
  int rhs_copies() const { return ceil_div(tile.block_columns() * depth / tile.lanes, tile.threads()); }
  int64_t bytes() const {
    // Each array starts on a multiple of 16 elements.
    const int64_t elements = ir::round_up((by_rows() ? depth : tile.block_rows()) * lhs_pitch, 16) +
                             ir::round_up(tile.block_columns() * depth, 16);
    return elements * operand_bytes * (prefetch == ir::Prefetch::DoubleBuffer ? 2 : 1);
  }

  GroupTile tile;
  /// Quads per slice and step.
  int quads;
  ir::Prefetch prefetch;
  /// Values of k per step.
  int depth;
  int steps, lhs_lanes, lhs_pitch, operand_bytes;
};

Refusal requirement(const Contraction& /*c*/, const Target& target) {
  if (target.device.dedicated_local_mem || target.device.kind == DeviceKind::Cpu) return {};
  return "the device has no local memory of its own";
}

std::vector<Knob> knobs(const Contraction& c, const Target& /*target*/) {
  std::vector<Knob> result = group_tile_knobs(c);
  result.push_back(knob_up_to("quads", {1, 2, 3, 4, 8}, ceil_div(c.reduction(), kQuad)));
  result.push_back({"prefetch", {0, 1, 2}});
  result.push_back(knob_up_to("row_lanes", {1, kQuad}, c.rows));
  if (c.rows >= 16) result[0].values.push_back(16);
  return result;
}

Refusal refusal(const Contraction& c, const Target& target, const Config& config) {
  const Staging staging(c, config);
  if (staging.tile.tile_rows % staging.tile.row_lanes != 0)
    return "its tile's rows do not fill whole vectors";
  if (staging.lhs_copies() + staging.rhs_copies() > kMostCopies) return "each thread would copy too much";
  if (staging.lhs_copies() * c.lhs_taps > kMostInlinedTaps) return "each thread would convolve too much";
  if (staging.depth >= 2 * c.reduction() / staging.tile.parts + kQuad)
    return "its step is more than twice the reduction";
  if (staging.tile.sums() > 128) return "its tile has more than 128 sums";
  return staging.tile.refusal(target, staging.bytes());
}

double estimate(const Contraction& c, const Target& target, const Config& config) {
  const Staging staging(c, config);
  const GroupTile& tile = staging.tile;
  const double warps = tile.warps();
  const double copies = staging.lhs_copies() + staging.rhs_copies();
  const double taps = staging.lhs_copies() * c.lhs_taps;
  const double local_reads = staging.quads * (tile.tile_rows + kQuad * tile.tile_vectors);
  const double instructions =
      staging.quads * kQuad * tile.sums() + local_reads +
      staging.lhs_copies() * ((c.taps > 1 ? 16 : 4) + (staging.by_rows() ? staging.lhs_lanes - 1 : 0)) +
      copies * 3 + 12 + taps * (8 + staging.lhs_lanes);
  const double fetched = (tile.block_rows() * (1 + c.lhs_taps / 3.0) + tile.block_columns()) * staging.depth *
                         staging.operand_bytes;
  const double throughput =
      std::max({warps * instructions / 4, warps * (2.5 * local_reads + 4 * copies + 6 * taps), fetched / 28});
  const double latency = std::max(450.0, 1.6 * instructions) + (taps > 0 ? 570 : 120);

  const double lhs_registers = tile.tile_rows * (staging.by_rows() ? 2 : kQuad);
  const double registers =
      tile.sums() + lhs_registers + kQuad * (2 * tile.tile_vectors + copies) + 24 + 4 * taps;
  return tile.cycles(target,
                     {1.0 * staging.steps, throughput, latency, registers, 2e5 / staging.bytes(), 1200});
}

Config default_config(const Contraction& c, const Target& target) {
  std::vector<Knob> grid = narrowed(knobs(c, target), {{"tile_rows", {1, 2, 4, 8}},
                                                       {"tile_vectors", {1, 2}},
                                                       {"row_threads", {4, 8, 16, 32}},
                                                       {"column_threads", {4, 8, 16}},
                                                       {"slices", {1, 2, 4, 8, 16}},
                                                       {"parts", {1, 2, 4, 8}},
                                                       {"quads", {1, 2, 4}},
                                                       {"prefetch", {1}},
                                                       {"row_lanes", {1}}});
  Config config = cheapest(grid, c, target, refusal, estimate);
  // Reading along the rows gains only in large tiles.
  grid = narrowed(knobs(c, target), {{"tile_rows", {8}},
                                     {"tile_vectors", {2}},
                                     {"row_threads", {4, 8, 16}},
                                     {"column_threads", {8, 16}},
                                     {"slices", {1}},
                                     {"parts", {1}},
                                     {"quads", {2, 4}},
                                     {"prefetch", {1}},
                                     {"row_lanes", {kQuad}}});
  const Config large = cheapest(grid, c, target, refusal, estimate);
  const bool is_better =
      !refusal(c, target, large) && estimate(c, target, large) < estimate(c, target, config);
  return is_better ? large : config;
}

/// Each thread's sums over `r`: the values of a quad, the quads of a step, and the steps.
Stage multiply_blocks(const Contraction& c, const Staging& staging, GroupNest& group, const Halide::RDom& r,
                      const Halide::Func& lhs_block, const Halide::Func& rhs_block) {
  const GroupTile& tile = staging.tile;
  Nest& nest = group.nest;
  const bool by_rows = staging.by_rows();
  const auto k = [&](const Expr& value, const Expr& quad) {
    return (group.slice * staging.quads + quad) * kQuad + value;
  };
  Stage left = by_rows
                   ? nest.hold("left", {{tile.tile_rows / kQuad}, kQuad, 3},
                               [&](const Coordinates& at) {
                                 return lhs_block(k(at[1], at[2]), group.first_row(at[0]) + nest.lane(),
                                                  at[3], nest.axis(1));
                               })
                   : nest.hold("left", {{tile.tile_rows}, kQuad, 2}, [&](const Coordinates& at) {
                       return lhs_block(k(nest.lane(), at[1]), group.local_row(at[0]), at[2], nest.axis(1));
                     });
  const Tile line = by_rows ? Tile{{tile.tile_vectors}, 0, 3} : Tile{{tile.tile_vectors, kQuad}, 0, 2};
  Stage right = nest.hold("right", line, [&](const Coordinates& at) {
    return rhs_block(group.local_column(at[0]), k(at[1], at[2]), at[3], nest.axis(1));
  });
  const Halide::Type type = ir::compute_type(c.result);
  Stage sum = nest.accumulate(
      "sum", {{tile.tile_vectors, tile.tile_rows}}, ir::literal(type, 0), r,
      [&](const Expr& total, const Coordinates& at) {
        const Expr factor = by_rows ? left.in_lane(at[1] % kQuad, {at[1] / kQuad, r.x, r.y, r.z})
                                    : left.in_lane(r.x, {at[1], r.y, r.z});
        return total + Halide::cast(type, factor) * Halide::cast(type, right({at[0], r.x, r.y, r.z}));
      });
  sum.func.update().unroll(r.x).reorder(nest.axis(0), r.z);
  left.func.compute_at(sum.func, by_rows ? r.x : r.y);
  right.func.compute_at(sum.func, by_rows ? r.x : r.y);
  return sum;
}

Kernels part_kernels(const Contraction& c, const Staging& staging, const Target& target,
                     ir::Operands& operands) {
  const GroupTile& tile = staging.tile;
  const ir::PackedRhs rhs =
      ir::pack_rhs(operands, c, tile.block_columns(), c.depth, staging.steps * staging.depth);
  GroupNest group(c, tile);
  Nest& nest = group.nest;
  const Var x("x");
  const Var y("y");
  const Var step("step");
  const Var group_index = nest.axis(1);

  // Where a step stays within one tap, the tap is the same for the whole group.
  const int unit = c.depth % staging.depth == 0 ? staging.depth : staging.lhs_lanes;
  const int units = static_cast<int>(c.reduction() / unit);
  const Expr position = step * (staging.depth / unit) + x / unit;
  const Expr tap = c.taps == 1 ? Expr(0) : position / (c.depth / unit);
  const Expr k = (c.taps == 1 ? position : position % (c.depth / unit)) * unit + x % unit;
  const Expr exists = c.reduction() % staging.depth == 0 ? Halide::cast<bool>(true) : position < units;
  Halide::Func lhs_block = nest.new_function("lhs_block");
  lhs_block(x, y, step, group_index) =
      ir::zero_unless(exists, c.lhs(group.batch, group.readable_row(y), tap, k));
  fill_together(lhs_block, staging.depth, tile.block_rows(), staging.lhs_lanes, c.lhs_is_packed,
                tile.threads());
  if (staging.by_rows()) lhs_block.reorder_storage(y, x);
  lhs_block.bound_storage(staging.by_rows() ? y : x, staging.lhs_pitch);

  Halide::Func rhs_block = nest.new_function("rhs_block");
  rhs_block(x, y, step, group_index) = rhs.at(group.batch, group.column_block, step * staging.depth + y, x);
  fill_together(rhs_block, tile.block_columns(), staging.depth, tile.lanes, true, tile.threads());

  const Halide::RDom r = reduction_domain("k", {kQuad, staging.quads, staging.steps});
  Stage sum = multiply_blocks(c, staging, group, r, lhs_block, rhs_block);
  lhs_block.compute_at(sum.func, r.z);
  rhs_block.compute_at(sum.func, r.z);

  Kernels kernels = after_packing(rhs, target, group.finish(sum));
  kernels.back().prefetch = staging.prefetch;
  return kernels;
}

Kernels build(const Contraction& c, const Target& target, const Config& config, ir::Operands& operands) {
  const Staging staging(c, config);
  return with_parts(c, staging.tile, target, operands,
                    [&](const Contraction& part) { return part_kernels(part, staging, target, operands); });
}

}  // namespace

Scheme staged_scheme() {
  return {"staged",
          Library::OpenCl,
          "register tiles fed from local memory",
          requirement,
          knobs,
          default_config,
          refusal,
          estimate,
          build,
          nullptr,
          true};
}

}  // namespace tilewright::schedules::opencl
