#include "schedules/cpu/gemm.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/elementwise.hpp"
#include "ir/pairs.hpp"
#include "schedules/common/items.hpp"

namespace tilewright::schedules::cpu {
namespace {

using ir::ceil_div;
using ir::Contraction;

/// The part of a core's second-level cache that one operand may count on.
constexpr int64_t kCacheBytes = int64_t{192} << 10;
/// Two multiply-add units, each with a latency of four cycles, and two loads a cycle.
constexpr double kUnits = 2;
constexpr double kLatency = 4;
/// Weights are read once a run, so they come from memory, at about this many bytes a cycle and thread.
constexpr double kMemoryBytesACycle = 5;

enum Axis { kRows, kColumns, kBatches };

int vector_lanes(const Contraction& c, const Target& target) {
  const int native = target.cpu.vector_bytes / ir::compute_type(c.result).bytes();
  return fitting_lanes(native, std::max(4, 2 * c.columns - 1));
}

bool multiplies_pairs(const Contraction& c, const Target& target) {
  return c.operand == DType::Int16 && target.cpu.platform.starts_with("x86");
}

struct Tiling {
  Tiling(const Contraction& c, const Target& target, const Config& config)
      : lanes(vector_lanes(c, target)),
        vectors(knob(config, "tile_vectors")),
        rows{c.rows, knob(config, "tile_rows")},
        panels(ceil_div(c.columns, lanes * vectors)) {}

  int lanes, vectors;
  Runs rows;
  int panels;
};

std::vector<Knob> knobs(const Contraction& c, const Target& target) {
  const int vectors = ceil_div(c.columns, vector_lanes(c, target));
  return {knob_up_to("tile_rows", {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14}, c.rows),
          knob_up_to("tile_vectors", {1, 2, 3, 4, 6, 8}, vectors),
          knob_up_to("block_rows", {1, 2, 4, 8, 16, 32, 64, 128}, 2 * c.rows),
          knob_up_to("block_panels", {1, 2, 4, 8, 16, 32, 64, 128}, 2 * vectors),
          {"columns_inside", {0, 1}},
          {"threads_split_columns", {0, 1}},
          knob_up_to("unroll", {1, 2, 4}, c.depth)};
}

Refusal refusal(const Contraction& c, const Target& target, const Config& config) {
  const Tiling tiling(c, target, config);
  // The accumulators, one line of weights and one broadcast input. A single row uses its weights at once.
  // Integers need one more, as they have no fused multiply-add.
  const int registers = tiling.rows.width * tiling.vectors + (tiling.rows.width > 1 ? tiling.vectors : 0) +
                        (is_float(c.operand) ? 1 : 2);
  if (registers <= target.cpu.vector_registers) return {};
  return fmt::format("its tile needs {} vector registers, and there are {}", registers,
                     target.cpu.vector_registers);
}

double estimate(const Contraction& c, const Target& target, const Config& config) {
  const Tiling tiling(c, target, config);
  const double sums = tiling.rows.width * tiling.vectors;
  const double loads = tiling.rows.width + tiling.vectors;
  // Loads and loop overhead never hide wholly behind the arithmetic.
  const double step = std::max({sums / kUnits, loads / kUnits, kLatency}) + 0.08 * loads + 0.2;
  const double tiles = 1.0 * c.batches * tiling.rows.count() * tiling.panels;
  const double arithmetic = tiles * (step * c.reduction() + 2 * sums + 20);
  const double memory = 1.0 * c.batches * c.reduction() * c.columns * size_of(c.operand) / kMemoryBytesACycle;
  return (std::max(arithmetic, memory) + 0.5 * std::min(arithmetic, memory)) / target.cpu.threads +
         launch_cycles(target);
}

Config default_config(const Contraction& c, const Target& target) {
  const std::vector<Knob> space = knobs(c, target);
  Config config = cheapest({space[0], space[1]}, c, target, refusal, estimate);
  const Tiling tiling(c, target, config);
  const int64_t line_bytes = c.reduction() * size_of(c.operand);
  const bool weights_stay_cached = line_bytes * c.columns <= kCacheBytes;
  // With small weights each row tile sweeps all of them. Otherwise a block of rows stays cached, and each
  // panel of weights is fetched once for it.
  int64_t block_rows = weights_stay_cached ? 8 : kCacheBytes * c.tap_width / (line_bytes * tiling.rows.width);
  int64_t block_panels = weights_stay_cached ? 2 * tiling.panels - 1 : 1;
  const auto tasks = [&] {
    return int64_t{c.batches} * ceil_div(tiling.rows.count(), at_most(space[2], block_rows)) *
           ceil_div(tiling.panels, at_most(space[3], block_panels));
  };
  const int64_t enough = target.cpu.threads == 1 ? 1 : 8 * target.cpu.threads;
  while (tasks() < enough && block_rows > 1) block_rows /= 2;
  while (tasks() < enough && block_panels > 1) block_panels /= 2;
  config["block_rows"] = at_most(space[2], block_rows);
  config["block_panels"] = at_most(space[3], block_panels);
  config["columns_inside"] = weights_stay_cached;
  // Each thread reads all of one operand and its share of the other, so it is the larger that is shared out.
  config["threads_split_columns"] = !weights_stay_cached && c.columns * c.taps > c.rows;
  config["unroll"] = at_most(space[6], 2);

  return config;
}

Kernels tile_kernels(const Contraction& c, const Target& target, const Config& config,
                     ir::Operands& operands) {
  const Tiling tiling(c, target, config);
  Kernels kernels;
  Contraction::Factor lhs = c.lhs;
  if (c.lhs_is_costly) {
    // One copy costs less than a test for padding at every step of every tile.
    const auto [copy, staged] = c.stage_lhs(false);
    kernels.push_back(map_kernel(copy, target));
    lhs = staged;
  }
  const int panel_width = tiling.lanes * tiling.vectors;
  const ir::PackedRhs rhs = ir::pack_rhs(operands, c, panel_width, c.depth, static_cast<int>(c.reduction()));
  if (rhs.packer) kernels.push_back(map_kernel(*rhs.packer, target));

  Nest nest(tiling.lanes, {tiling.rows.count(), tiling.panels, c.batches});
  const Expr panel = nest.axis(kColumns);
  const Expr batch = nest.axis(kBatches);
  const auto row = [&](const Coordinates& at) { return tiling.rows.index(nest.axis(kRows), at[1]); };
  const auto column = [&](const Coordinates& at) { return at[0] * tiling.lanes + nest.lane(); };

  // A depth of a few channels, as in a network's first layer, is unrolled whole.
  const int unroll = c.depth <= 4 ? c.depth : std::gcd(c.depth, knob(config, "unroll"));
  const Halide::RDom r = reduction_domain("k", {unroll, c.depth / unroll, c.tap_width, c.taps / c.tap_width});
  const Expr k = r.y * unroll + r.x;
  const Expr tap = r.w * c.tap_width + r.z;
  const Halide::Type type = ir::compute_type(c.result);
  const Tile tile{{tiling.vectors, tiling.rows.width}};
  // This is no knob, as a tuner that times the kernel alone finds the weights cached.
  const bool prefetches = c.weights && tiling.rows.count() > 1 &&
                          c.batches * c.reduction() * c.columns * size_of(c.operand) > kCacheBytes;
  Stage sum =
      nest.accumulate("sum", tile, ir::literal(type, 0), r, [&](const Expr& total, const Coordinates& at) {
        const Expr step = tap * c.depth + k;
        Expr weight = rhs.at(batch, panel, step, column(at));
        if (prefetches) {
          // Otherwise the first tile to meet a panel waits for memory while the others leave it idle. So each
          // tile fetches its share of what comes next: the next panel, or with columns inside, the next
          // batch.
          const int share = ceil_div(c.reduction(), tiling.rows.count());
          const Expr ahead = nest.axis(kRows) * share + (step * ceil_div(256, tiling.rows.count()) >> 8);
          weight = ir::with_prefetch(
              weight,
              rhs.at(batch, panel + (knob(config, "columns_inside") != 0 ? tiling.panels : 1), ahead, 0));
        }
        return total +
               c.multiply(Halide::cast(type, lhs(batch, row(at), tap, k)), Halide::cast(type, weight));
      });
  sum.func.update().unroll(r.x);
  nest.finish(tile, [&](const Coordinates& at) {
    const Expr index = panel * panel_width + column(at);
    ir::Store store = c.finish(sum(at), batch, row(at), index);
    guard_lanes(store, index, c.columns, tiling.lanes);
    return store;
  });

  const auto even = [](int extent, int block) { return ceil_div(extent, ceil_div(extent, block)); };
  const std::vector<int> rows_first = {kRows, kColumns, kBatches};
  const std::vector<int> columns_first = {kColumns, kRows, kBatches};
  kernels.push_back(nest.run_as_tasks({even(tiling.rows.count(), knob(config, "block_rows")),
                                       even(tiling.panels, knob(config, "block_panels")), 1},
                                      knob(config, "columns_inside") ? columns_first : rows_first,
                                      knob(config, "threads_split_columns") ? rows_first : columns_first));
  return kernels;
}

Kernels build(const Contraction& c, const Target& target, const Config& config, ir::Operands& operands) {
  return tile_kernels(multiplies_pairs(c, target) ? ir::in_pairs(c) : c, target, config, operands);
}

}  // namespace

Scheme gemm_scheme() {
  return {"gemm",  Library::Cpu, "register tiles over packed weights, in cache-sized tasks",
          nullptr, knobs,        default_config,
          refusal, estimate,     build};
}

}  // namespace tilewright::schedules::cpu
