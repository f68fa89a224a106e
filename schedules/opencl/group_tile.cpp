#include "schedules/opencl/group_tile.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include "core/error.hpp"

namespace tilewright::schedules {
namespace {

/// Its slice, row and column in the group's grid.
Coordinates place_of_thread(const GroupTile& tile) {
  if (tile.unit == nullptr)
    return ir::unflatten(thread(), {tile.slices, tile.row_threads, tile.column_threads});
  const int rows = tile.unit->row_threads, columns = tile.unit->column_threads;
  const Coordinates at = ir::unflatten(
      thread(), {tile.slices, tile.row_threads / rows, tile.column_threads / columns, rows, columns});
  return {at[0], at[1] * rows + at[3], at[2] * columns + at[4]};
}

double resident_groups(const GroupTile& tile, const Machine& machine, const StepCost& step) {
  const double warps = ceil_div(tile.threads(), machine.warp);
  return std::max(1.0, std::floor(std::min({machine.registers / (step.registers * machine.warp * warps),
                                            machine.resident_warps / warps, step.most_groups})));
}

void store_sums(const Group& group, const Tile& sum) {
  const GroupTile& tile = group.tile;
  const ir::Contraction& c = group.c;
  // What follows the sum then reads at clamped places, with no branch before each of its loads.
  const bool together =
      machine_of(tile.target).waits_at_branches && c.elementwise_work > c.lhs_work && tile.parts == 1 &&
      c.columns.is_multiple_of(tile.lanes) &&
      c.finish(c.zero(), group.batch, ir::counter("row"), ir::counter("column")).guards.empty();
  const auto store_tile = [&](const ir::TileShape& shape, const auto& element) {
    together ? group.nest.store_together(shape, element) : group.nest.store(shape, element);
  };
  const auto store = [&](const Expr& total, const Expr& vector, const Expr& index) {
    const Expr row = tile.owns_tile ? group.line() * tile.line().extent + group.pixel(index)
                                    : group.row_block * tile.block_rows() + group.local_row(index);
    const Expr column = group.column_block * tile.block_columns() + group.local_column(vector);
    const Expr near_column =
        existing(column / tile.lanes, c.columns / tile.lanes, tile.block_columns() / tile.lanes) *
            tile.lanes +
        lane();
    ir::Store element =
        together ? c.finish(total, group.batch, existing(row, c.rows, tile.block_rows()), near_column)
                 : c.finish(total, group.batch, row, column);
    if (tile.owns_tile) {
      element.guards.insert(
          element.guards.end(),
          {group.run() < tile.runs(), tile.line().is_new(group.run() % tile.line().count(), index)});
    } else if (c.rows % tile.block_rows() != 0) {
      element.guards.push_back(row < c.rows);
    }
    if (const Size columns = c.columns + c.spare_columns; columns % tile.block_columns() != 0)
      guard_lanes(element, column, columns, tile.lanes);
    return element;
  };
  if (tile.slices == 1)
    return store_tile(sum.shape, [&](const Coordinates& at) { return store(sum(at), at[0], at[1]); });
  // The slices deal the tile's vectors out among themselves, so that all of them add and store.
  const int vectors = tile.tile_vectors * tile.tile_rows, plane = tile.row_threads * tile.column_threads;
  const Tile partial = group.nest.hold(
      {{vectors}, tile.lanes}, [&](const Coordinates& at) { return sum(at); }, te::Space::Local);
  store_tile({{ceil_div(vectors, tile.slices)}, tile.lanes}, [&](const Coordinates& at) {
    const Expr dealt = at[0] * tile.slices + group.slice;
    const auto part = [&](int slice) {
      return partial({Halide::min(dealt, vectors - 1)}, lane(), thread() % plane + slice * plane);
    };
    Expr total = part(0);
    for (int slice = 1; slice < tile.slices; ++slice)
      total = ir::combine(ops::ReduceKind::Sum, total, part(slice));
    const Expr vector = together ? existing(dealt, vectors, tile.slices) : dealt;
    ir::Store element = store(total, vector % tile.tile_vectors, vector / tile.tile_vectors);
    if (vectors % tile.slices != 0) element.guards.insert(element.guards.begin(), dealt < vectors);
    return element;
  });
}

}  // namespace

Space<Tiling> grid_space(const ir::Contraction& c) {
  const Typical n(c);
  // Each part keeps whole vectors along the depth.
  Values parts = {1, 2, 3, 4, 8, 16};
  std::erase_if(parts, [&](int64_t count) {
    return count > 1 && (c.depth % (4 * count) != 0 || n.reduction / count < 64);
  });
  return {
      {{"tile_rows", &Tiling::tile_rows, up_to({1, 2, 3, 4, 5, 6, 7, 8}, n.rows)},
       {"tile_vectors", &Tiling::tile_vectors, up_to({1, 2, 4}, column_vectors(c))},
       {"row_threads", &Tiling::row_threads, up_to({1, 2, 4, 7, 8, 14, 16, 32, 64}, 2 * n.rows - 1)},
       {"column_threads", &Tiling::column_threads, up_to({1, 2, 4, 8, 16, 32}, 2 * column_vectors(c) - 1)},
       {"slices", &Tiling::slices, up_to({1, 2, 4, 8, 16, 32}, n.reduction / 4)},
       {"parts", &Tiling::parts, parts}}};
}

int64_t GroupTile::typical_groups() const {
  const int width = owns_tile && c.lines ? c.lines->width.typical() : n.rows;
  const int rows = owns_tile ? ceil_div(n.rows / width * ceil_div(width, tile_rows), row_threads)
                             : ceil_div(n.rows, block_rows());
  return int64_t{n.batches} * parts * rows * ceil_div(n.columns, block_columns());
}

Refusal GroupTile::refusal(int64_t staging_bytes) const {
  if (threads() > largest_group(target.device))
    return fmt::format("its groups have {} threads, and the device allows {}", threads(),
                       largest_group(target.device));
  if (Refusal full = local_memory_refusal(
          target, std::max(staging_bytes, reduction_bytes()) + (c.held_row ? c.held_row->bytes : 0)))
    return full;
  // No GPU has more than 64K registers for one group, and a thread needs half as many again as its sums.
  if (threads() * (3 * sums() / 2 + 24) > 65536)
    return "its groups need more registers than a compute unit has";
  if (block_rows() >= 2 * n.rows + 4 || block_columns() >= 2 * n.columns + 4)
    return "its block is more than twice the output";
  return {};
}

Traits GroupTile::traits(const Machine& machine, const StepCost& step) const {
  const double per_unit = 1.0 * typical_groups() / target.device.compute_units,
               resident = resident_groups(*this, machine, step);
  return traits_of(
      cycles(machine, step), n.batches, n.rows, n.columns, n.reduction, c.taps, std::gcd(n.depth, 512),
      tile_rows, tile_vectors, row_threads, column_threads, slices, unroll, parts, row_lanes, prefetch,
      prefetch == 2, lanes, threads(), padding(threads(), machine.warp), padding(n.rows, block_rows()),
      padding(n.columns, block_columns()), step.count * step.depth * parts / n.reduction,
      n.depth / parts % step.depth == 0, step.count, step.throughput, step.latency, step.registers, per_unit,
      std::ceil(per_unit), resident, std::ceil(per_unit / resident), c.lhs_work, c.lhs_taps,
      c.elementwise_work - std::min(c.elementwise_work, c.lhs_work), c.lhs_is_packed,
      c.half_storage || c.operand == DType::Float16, c.weights && c.weights_are_shared, c.narrow.has_value(),
      c.held_row ? 1 + c.held_row->passes : 0);
}

double GroupTile::cycles(const Machine& machine, const StepCost& step) const {
  const double warps = ceil_div(threads(), machine.warp);
  const double per_unit = ceil_div(typical_groups(), target.device.compute_units);
  const double waves = std::ceil(per_unit / resident_groups(*this, machine, step));
  const double busy = per_unit * step.throughput, waiting = waves * step.latency;
  const double storing = per_unit * warps * sums() * 2;
  const double joining =
      (slices == 1
           ? 0
           : 100 + 4.0 * slices * ceil_div(tile_rows * tile_vectors, slices) + reduction_bytes() / 64.0) +
      (parts == 1
           ? 0
           : streaming_cycles(target, 2.0 * parts * n.batches * n.rows * n.columns * size_of(c.result)));
  return step.count * (std::max(busy, waiting) + 0.3 * std::min(busy, waiting)) + waves * step.start +
         storing + joining + holding_cycles(machine) + machine.launch;
}

double GroupTile::holding_cycles(const Machine& machine) const {
  if (!c.held_row) return 0;
  const int passes = c.held_row->passes, workers = std::min(threads(), 32);
  const double instructions =
      1.0 * n.depth * (c.held_row->work + 2) / threads() + passes * (2.0 * n.depth / workers + 2 * workers);
  const double warps =
      1.0 * typical_groups() * ceil_div(threads(), machine.warp) / target.device.compute_units;
  return instructions * std::max(2.0, warps / machine.issue_width) + (passes + 1) * machine.load_latency;
}

Expr Group::readable_row(const Expr& local) const {
  return existing(row_block * tile.block_rows() + local, c.rows, tile.block_rows());
}

Expr Group::line() const { return at_most(run() / tile.line().count(), tile.lines() - 1); }

Expr Group::pixel(const Expr& index) const { return tile.line().index(run() % tile.line().count(), index); }

Expr Group::own_panel() const {
  return at_most(column_block * tile.column_threads + column_thread,
                 ceil_div(c.columns, tile.tile_vectors * tile.lanes) - 1);
}

void Group::fill_together(int width, int height, int lanes, bool along_x,
                          const std::function<void(const Expr&, const Expr&)>& copy) const {
  const int line = width / lanes, vectors = line * height, threads = std::min(tile.threads(), vectors);
  nest.for_each({{ceil_div(vectors, threads)}, lanes}, [&](const Coordinates& at) {
    const Expr vector = at[0] * threads + thread();
    nest.when(vector < vectors, [&] {
      copy((along_x ? vector % line : vector / height) * lanes + lane(),
           along_x ? vector / line : vector % height);
    });
  });
}

Kernels group_kernels(const GroupTile& tile, const GroupOptions& options, ir::Operands& operands,
                      const std::function<void(const Group&, const Tile&)>& multiply) {
  ir::Contraction c = tile.c;
  ir::Map total;
  if (c.held_row && tile.block_rows() != 1) throw InternalError("a group can hold only one row");
  if (tile.parts > 1) std::tie(c, total) = ir::split_depth(operands, tile.c, tile.parts);
  const Size depth = ir::round_up(c.depth, options.depth_unit);
  const ir::PackedRhs rhs =
      tile.reads_in_place ? ir::PackedRhs()
                          : ir::pack_rhs(operands, c, options.panel_width, depth,
                                         ir::round_up(c.taps * depth, options.reduction_unit), options.run);
  LoopNest nest(tile.threads());
  nest.loop(LoopKind::Block, tile.groups(), [&](const Expr& index) {
    const Coordinates block = ir::unflatten(index, {c.batches, tile.row_blocks(), tile.column_blocks()});
    const Coordinates place = place_of_thread(tile);
    const Group group{nest, tile, c, rhs, block[0], block[1], block[2], place[0], place[1], place[2]};
    if (c.held_row) c.held_row->fill(nest, tile.threads(), group.row_block);
    const Tile sum = nest.hold({{tile.tile_vectors, tile.tile_rows}, tile.lanes, "sum"}, c.zero());
    multiply(group, sum);
    store_sums(group, sum);
  });
  ir::Kernel kernel = nest.finish(static_cast<ir::Prefetch>(tile.prefetch), options.subgroup_size);
  kernel.largest_read_whole = options.largest_read_whole;
  Kernels kernels =
      after_packing(rhs, tile.target, with_registers(std::move(kernel), tile.target, options.registers));
  if (tile.parts > 1) kernels.push_back(map_kernel(total, tile.target));
  return kernels;
}

}  // namespace tilewright::schedules
