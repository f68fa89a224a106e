#include "schedules/opencl/matrix.hpp"

#include "ir/elementwise.hpp"
#include "schedules/opencl/fragments.hpp"
#include "schedules/opencl/group_tile.hpp"

namespace tilewright::schedules {
namespace {

/// From weights that are packed for this kernel, so that a warp reads whole lines of the cache.
Tile load_columns(const Group& group, const Expr& call) {
  const GroupTile& tile = group.tile;
  const MatrixUnit& unit = *tile.unit;
  const Expr across = group.row_thread % unit.row_threads;
  const int warps = tile.column_threads / unit.column_threads, panels = warps * tile.tile_vectors;
  return load_runs(group.nest, 2 * tile.tile_vectors, [&](const Expr& index, const Expr& offset) {
    const Expr panel =
        group.column_block * panels + index / 2 * warps + group.column_thread / unit.column_threads;
    // The unit's two halves give each thread two columns each. Dealt out like this, those four are
    // neighbours.
    const Expr column = across / 2 * 4 + index % 2 * 2 + across % 2;
    return group.rhs.at(group.batch, existing(panel, ceil_div(group.c.columns, unit.columns), panels), call,
                        column * unit.depth + group.column_thread % unit.column_threads * kRun + offset);
  });
}

/// From weights that several kernels share, whose columns lie side by side.
Tile load_band(const Group& group, const Expr& first_step) {
  const GroupTile& tile = group.tile;
  const MatrixUnit& unit = *tile.unit;

  const Expr warp = (group.column_block * tile.column_threads + group.column_thread) / unit.column_threads;
  const int width = 2 * tile.tile_vectors;
  const Expr panel = existing(warp * unit.row_threads + group.row_thread % unit.row_threads,
                              ceil_div(group.c.columns, width), tile.block_columns() / width);
  const auto element = [&](const Expr& index, const Expr& offset) {
    return group.rhs.at(group.batch, panel, first_step + index, offset);
  };
  return load_runs(group.nest, kRun, element, tile.tile_vectors);
}

/// A step loads all its operands before it multiplies, so that they are on their way together.
void multiply_step(const Group& group, const Tile& sum, const Expr& step) {
  const GroupTile& tile = group.tile;
  const MatrixUnit& unit = *tile.unit;
  const ir::Contraction& c = group.c;
  const Expr along = group.column_thread % unit.column_threads;
  // Where a call stays within one tap, the tap is the same for the whole warp.
  const int piece = c.depth.is_multiple_of(unit.depth) ? unit.depth : c.depth.is_multiple_of(kRun) ? kRun : 1;
  const bool overruns = !c.reduction().is_multiple_of(int64_t{unit.depth} * tile.unroll * tile.slices);
  std::vector<std::pair<Tile, Tile>> operands;
  for (int turn = 0; turn < tile.unroll; ++turn) {
    const Expr call = (step * tile.slices + group.slice) * tile.unroll + turn,
               first_step = call * unit.depth + along * kRun;
    Tile left = load_runs(group.nest, tile.tile_rows, [&](const Expr& index, const Expr& offset) {
      Expr position = piece == 1      ? first_step + offset
                      : piece == kRun ? call * unit.column_threads + along
                                      : call;
      // Past the end the weights are zeros, and any of the row's own elements will do.
      if (overruns) position = at_most(position, c.reduction() / piece - 1);
      const Expr tap = c.taps == 1 ? Expr(0) : position / (c.depth / piece);
      const Expr k = (c.taps == 1 ? position : position % (c.depth / piece)) * piece +
                     (piece == 1      ? 0
                      : piece == kRun ? offset
                                      : along * kRun + offset);
      const Expr element = c.lhs(group.batch, group.readable_row(group.local_row(index)), tap, k);
      return piece == 1 && overruns && tile.owns_columns
                 ? Halide::select(first_step + offset < c.reduction(), element,
                                  ir::literal(element.type(), 0))
                 : element;
    });
    // Shared weights have no such zeros.
    if (piece > 1 && overruns && tile.owns_columns)
      group.nest.update(left, [&](const Coordinates& at) {
        return Halide::select(first_step < c.reduction(), left(at), 0);
      });
    operands.emplace_back(std::move(left),
                          tile.owns_columns ? load_band(group, first_step) : load_columns(group, call));
  }
  for (const auto& [left, right] : operands)
    multiply_fragments(group.nest, unit, sum, left,
                       tile.owns_columns ? transposed(group.nest, {right}) : right);
}

struct Matrix : Stepped<Matrix> {
  static constexpr TemplateInfo kInfo = {"matrix", 1, Library::OpenCl,
                                         "tiles on the matrix units, fed from the cache"};
  const MatrixUnit* unit = matrix_unit_of(target.device);

  Refusal requirement() const {
    if (unit == nullptr) return "the device has no matrix unit that is known";
    if (!c.half_storage && c.operand != DType::Float16)
      return "matrix units would round the operands to float16";
    if (c.narrow) return "its weights are integers";
    if (c.derived && c.derived->scales) return "its weights are scaled integers";
    if (n.rows < unit->rows / 2 || n.columns < unit->columns / 2 || n.reduction < kRun)
      return "the matrices are too thin";
    return {};
  }

  /// The products cost too little to pay for its transforms.
  std::optional<bool> winograd_pays(int /*tile*/) const { return false; }

  GroupTile tile_of(const Tiling& tiling) const {
    GroupTile tile(*this, tiling);
    tile.unit = unit;
    tile.owns_columns = c.weights && c.weights_are_shared;
    return tile;
  }

  Space<Tiling> space() const {
    const int rows = unit->row_threads, columns = unit->column_threads,
              calls = ceil_div(n.reduction, unit->depth);
    Values parts = {1, 2, 3, 4, 6, 8};
    std::erase_if(parts, [&](int64_t count) {
      return count > 1 && (c.depth % (unit->depth * count) != 0 || calls < 8 * count);
    });
    return {
        {{"tile_rows", &Tiling::tile_rows, {2, 4, 8}},
         {"tile_vectors", &Tiling::tile_vectors, {1, 2, 4}},
         {"row_threads", &Tiling::row_threads, {rows, int64_t{2} * rows, int64_t{4} * rows}},
         {"column_threads", &Tiling::column_threads, {columns, int64_t{2} * columns, int64_t{4} * columns}},
         {"slices", &Tiling::slices, up_to({1, 2, 3, 4, 6, 8}, calls)},
         {"unroll", &Tiling::unroll, up_to({1, 2, 3, 4}, calls)},
         {"parts", &Tiling::parts, parts}}};
  }

  int registers(const GroupTile& tile) const {
    const int runs = tile.tile_rows + 2 * tile.tile_vectors;
    return tile.sums() + kWords * tile.unroll * runs + (c.taps > 1 ? 3 : 1) * tile.tile_rows + 24;
  }

  Refusal refusal(const Tiling& tiling) const {
    const GroupTile tile = tile_of(tiling);
    if (registers(tile) > machine.thread_registers || tile.threads() * registers(tile) > machine.registers)
      return "its groups need more registers than there are";
    if (int64_t{tile.slices} * tile.unroll * tile.parts >= 2 * int64_t{ceil_div(n.reduction, unit->depth)})
      return "its step is more than twice the reduction";
    return tile.refusal(0);
  }

  StepCost step_cost(const GroupTile& tile) const {
    const double warps = 1.0 * tile.threads() / machine.warp,
                 calls = tile.unroll * tile.tile_vectors * tile.tile_rows / 2.0;
    // A lhs that is worked out, or lies apart, is converted element by element.
    const double converting = (c.lhs_work > 0 ? kRun * (c.lhs_work + 2) : 0) +
                              (c.lhs_is_packed && c.depth.is_multiple_of(kRun) ? 0 : 8 * kRun);
    const double lhs_loads = tile.unroll * tile.tile_rows;
    // A band's loads touch half as many rows each, and its words must be taken apart.
    const double loads = lhs_loads + tile.unroll * (tile.owns_columns ? kRun / 2.0 : 2.0 * tile.tile_vectors);
    const double shuffles =
        kWords * lhs_loads + (tile.owns_columns ? 2 * kRun * tile.unroll * tile.tile_vectors : 0);
    const double instructions =
        4 * calls + shuffles + loads + lhs_loads * ((c.taps > 1 ? 8 : 1) + converting) + 10;
    const double fetched =
        2.0 * unit->depth * tile.unroll * tile.slices * (tile.block_rows() + tile.block_columns());
    // A load takes a cycle for each row that the warp touches.
    const double throughput =
        std::max({warps * calls * unit->cycles, warps * loads * unit->row_threads,
                  warps * instructions / machine.issue_width, fetched / machine.cache_rate});
    const double latency = machine.load_latency + 4 * calls * unit->cycles + 2 * instructions;
    const int depth = unit->depth * tile.unroll * tile.slices;
    return {1.0 * ceil_div(n.reduction / tile.parts, depth),
            throughput,
            latency,
            1.0 * registers(tile),
            32,
            machine.load_latency + 300,
            depth};
  }

  Tiling initial() const { return space().cheapest(*this); }

  Kernels build(const Tiling& tiling, ir::Operands& operands) const {
    const GroupTile tile = tile_of(tiling);
    const int depth = unit->depth * tile.unroll * tile.slices;
    const GroupOptions options = {.panel_width = tile.owns_columns ? 2 * tile.tile_vectors : unit->columns,
                                  .reduction_unit = depth,
                                  .run = unit->depth,
                                  .registers = machine.thread_registers};
    return group_kernels(tile, options, operands, [&](const Group& group, const Tile& sum) {
      const Tile dealt = tile.owns_columns ? group.nest.hold(sum.shape, 0.0F) : sum;
      group.nest.in_threads([&] {
        group.nest.loop(LoopKind::Serial, ceil_div(group.c.reduction(), depth),
                        [&](const Expr& step) { multiply_step(group, dealt, step); });
      });
      if (tile.owns_columns) put_in_order(group.nest, dealt, tile.tile_vectors, sum);
    });
  }
};

}  // namespace

ContractionTemplate matrix_template() { return template_of<Matrix>(); }

}  // namespace tilewright::schedules
