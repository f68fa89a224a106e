#include "schedules/opencl/group_tile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/elementwise.hpp"
#include "schedules/common/items.hpp"

namespace tilewright::schedules::opencl {
namespace {

int knob_or_one(const Config& config, const char* name) {
  const auto found = config.find(name);
  return found == config.end() ? 1 : static_cast<int>(found->second);
}

}  // namespace

int column_lanes(const ir::Contraction& contraction) { return fitting_lanes(4, 2 * contraction.columns - 1); }

GroupTile::GroupTile(const ir::Contraction& contraction, const Config& config)
    : batches(contraction.batches),
      rows(contraction.rows),
      columns(contraction.columns),
      depth(contraction.depth),
      sum_bytes(contraction.result == DType::Float16 ? 4 : static_cast<int>(size_of(contraction.result))),
      lanes(column_lanes(contraction)),
      tile_rows(knob_or_one(config, "tile_rows")),
      tile_vectors(knob_or_one(config, "tile_vectors")),
      row_threads(knob_or_one(config, "row_threads")),
      column_threads(knob_or_one(config, "column_threads")),
      slices(knob_or_one(config, "slices")),
      parts(knob_or_one(config, "parts")),
      row_lanes(knob_or_one(config, "row_lanes")) {}

Refusal GroupTile::refusal(const Target& target, int64_t staging_bytes) const {
  if (threads() > largest_group(target.device)) {
    return fmt::format("its groups have {} threads, and the device allows {}", threads(),
                       largest_group(target.device));
  }
  if (Refusal full = local_memory_refusal(target, std::max(staging_bytes, reduction_bytes()))) return full;
  // No GPU has more than 64K registers for one group, and a thread needs half as many again as its sums.
  if (threads() * (3 * sums() / 2 + 24) > 65536)
    return "its groups need more registers than a compute unit has";
  if (block_rows() >= 2 * rows + 4 || block_columns() >= 2 * columns + 4)
    return "its block is more than twice the output";
  return {};
}

double GroupTile::cycles(const Target& target, const StepCost& step) const {
  const double fitting = std::min({65536 / (step.registers * 32 * warps()), 64 / warps(), step.most_groups});
  const double per_unit = ir::ceil_div(groups(), target.device.compute_units);
  const double waves = std::ceil(per_unit / std::max(1.0, std::floor(fitting)));
  const double busy = per_unit * step.throughput;
  const double waiting = waves * step.latency;
  const double storing = per_unit * warps() * sums() * 2;
  return step.count * (std::max(busy, waiting) + 0.3 * std::min(busy, waiting)) + waves * step.start +
         storing + finishing_cycles(target) + launch_cycles(target);
}

double GroupTile::finishing_cycles(const Target& target) const {
  const double within = slices == 1 ? 0
                                    : 100 + 4.0 * slices * ir::ceil_div(tile_rows * tile_vectors, slices) +
                                          reduction_bytes() / 64.0;
  return within +
         (parts == 1 ? 0 : streaming_cycles(target, 2.0 * parts * batches * rows * columns * sum_bytes));
}

std::vector<Knob> group_tile_knobs(const ir::Contraction& contraction) {
  const int vectors = ir::ceil_div(contraction.columns, column_lanes(contraction));
  // Each part keeps whole vectors along the depth.
  Knob parts{"parts", {1}};
  for (const int count : {2, 3, 4, 8, 16}) {
    if (contraction.depth % (4 * count) == 0 && contraction.reduction() / count >= 64)
      parts.values.push_back(count);
  }
  return {knob_up_to("tile_rows", {1, 2, 3, 4, 5, 6, 7, 8}, contraction.rows),
          knob_up_to("tile_vectors", {1, 2, 4}, vectors),
          knob_up_to("row_threads", {1, 2, 4, 7, 8, 14, 16, 32, 64}, 2 * contraction.rows - 1),
          knob_up_to("column_threads", {1, 2, 4, 8, 16, 32}, 2 * vectors - 1),
          knob_up_to("slices", {1, 2, 4, 8, 16, 32}, contraction.reduction() / 4),
          parts};
}

GroupNest::GroupNest(const ir::Contraction& part, const GroupTile& tile)
    : nest(Nest::cooperative(tile.lanes, tile.threads(), static_cast<int>(tile.groups()))),
      part_(part),
      tile_(tile) {
  const Coordinates thread =
      ir::unflatten(nest.axis(0), {tile.slices, tile.row_threads, tile.column_threads});
  const Coordinates group =
      ir::unflatten(nest.axis(1), {part.batches, tile.row_blocks(), tile.column_blocks()});
  slice = thread[0];
  row_thread_ = thread[1];
  column_thread = thread[2];
  batch = group[0];
  row_block_ = group[1];
  column_block = group[2];
}

Expr GroupNest::readable_row(const Expr& local) const {
  const Expr row = row_block_ * tile_.block_rows() + local;
  return part_.rows % tile_.block_rows() == 0 ? row : Halide::min(row, part_.rows - 1);
}

ir::Kernel GroupNest::finish(const Stage& sum) {
  const auto store = [&](const Expr& total, const Expr& vector, const Expr& index) {
    const Expr row = row_block_ * tile_.block_rows() + local_row(index);
    const Expr column = column_block * tile_.block_columns() + local_column(vector);
    ir::Store element = part_.finish(total, batch, row, column);
    if (part_.rows % tile_.block_rows() != 0) element.guards.push_back(row < part_.rows);
    if (part_.columns % tile_.block_columns() != 0) guard_lanes(element, column, part_.columns, tile_.lanes);
    return element;
  };
  const Tile tile{{tile_.tile_vectors, tile_.tile_rows}};
  if (tile_.slices == 1) {
    nest.finish(tile, [&](const Coordinates& at) { return store(sum(at), at[0], at[1]); });
    return nest.kernel();
  }
  // The slices deal the tile's vectors out among themselves, so that all of them add and store.
  const int vectors = tile_.tile_vectors * tile_.tile_rows;
  const int plane = tile_.row_threads * tile_.column_threads;
  const Stage partial = nest.share("partial", {{vectors}}, [&](const Coordinates& at) {
    return sum({at[0] % tile_.tile_vectors, at[0] / tile_.tile_vectors});
  });
  nest.finish({{ir::ceil_div(vectors, tile_.slices)}}, [&](const Coordinates& at) {
    const Expr dealt = at[0] * tile_.slices + slice;
    Expr total;
    for (int other = 0; other < tile_.slices; ++other) {
      const Expr term = partial.of_thread(nest.axis(0) % plane + other * plane, nest.lane(),
                                          {Halide::min(dealt, vectors - 1)});
      total = other == 0 ? term : ir::add(total, term);
    }
    ir::Store element = store(total, dealt % tile_.tile_vectors, dealt / tile_.tile_vectors);
    element.guards.insert(element.guards.begin(), dealt < vectors);
    return element;
  });
  return nest.kernel();
}

void fill_together(Halide::Func& block, int width, int height, int lanes, bool along_x, int threads) {
  using Halide::Var;
  const Var x = block.args()[0];
  const Var y = block.args()[1];
  const Var lane("lane");
  const Var vector("vector");
  const Var round("round");
  const Var thread("copier");
  block.bound(x, 0, width)
      .bound(y, 0, height)
      .store_in(Halide::MemoryType::GPUShared)
      .split(x, x, lane, lanes);
  if (along_x) {
    block.fuse(x, y, vector);
  } else {
    block.reorder(lane, y, x).fuse(y, x, vector);
  }
  block
      .split(vector, round, thread, std::min(threads, width / lanes * height),
             Halide::TailStrategy::GuardWithIf)
      .reorder(lane, round, thread)
      .unroll(round)
      .gpu_threads(thread);
  if (lanes > 1) block.vectorize(lane);
}

double padded_work(const ir::Contraction& contraction, const GroupTile& tile, const Target& target) {
  return 1.0 * tile.groups() * tile.block_rows() * tile.block_columns() * contraction.reduction() /
         tile.parts / target.device.compute_units;
}

Kernels with_parts(const ir::Contraction& whole, const GroupTile& tile, const Target& target,
                   ir::Operands& operands, const std::function<Kernels(const ir::Contraction&)>& kernels) {
  if (tile.parts == 1) return kernels(whole);
  const auto [part, total] = ir::split_depth(operands, whole, tile.parts);
  Kernels result = kernels(part);
  result.push_back(map_kernel(total, target));
  return result;
}

}  // namespace tilewright::schedules::opencl
