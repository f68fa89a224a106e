#include "ir/packed_rhs.hpp"

#include <bit>
#include <numeric>

#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

int whole(const Size& size) { return static_cast<int>(size.fixed()); }

int add_weights(Operands& operands, const Contraction& c, const WeightPacking& packing) {
  const int64_t row_length = int64_t{packing.steps} * packing.block;
  if (c.derived)
    return add_derived(operands, {c.derived->mixing, c.weights, c.derived->scales}, c.operand, packing,
                       row_length);
  return operands.add_weights(c.packs_halves ? DType::Float16 : c.operand, packing.batches * packing.blocks(),
                              row_length,
                              [weights = c.weights, packing] { return Recipe{weights(), packing}; });
}

/// Reads panels of `width` columns that were packed with no padding. What the schedule takes for padding is
/// other weights here. They meet a lhs of zeros, or go into columns that are not stored.
PackedRhs dense_panels(Operands& operands, const Contraction& c, int width, int block, int padded_depth,
                       int steps) {
  const int parts = c.parts_of_weights, depth = whole(c.depth), columns = whole(c.columns);
  const WeightPacking packing{whole(c.batches) / parts, c.taps, depth * parts, columns, width, depth * parts,
                              c.taps * depth * parts};
  const int run = std::gcd(block, width), panels = static_cast<int>(packing.blocks());
  const auto through = [=, taps = c.taps](const auto& read) {
    return [=](const Expr& batch, const Expr& own_panel, Expr step, const Expr& column) {
      if (steps > taps * padded_depth) step = Halide::min(step, taps * padded_depth - 1);
      if (padded_depth > depth || parts > 1) {
        const Expr k = taps == 1 ? step : step % padded_depth;
        step = (taps == 1 ? 0 : step / padded_depth * packing.depth) + batch % parts * depth +
               (padded_depth > depth ? Halide::min(k, depth - 1) : k);
      }
      if (width == block) return read(batch / parts * panels + own_panel, step, column);
      const Expr runs = run == block ? own_panel : own_panel * (block / run) + column / run;
      Expr panel = runs / (width / run);
      if (round_up(columns, block) > panels * width) panel = Halide::min(panel, panels - 1);
      return read(batch / parts * panels + panel, step,
                  runs % (width / run) * run + (run == block ? column : column % run));
    };
  };
  if (c.narrow) {
    const NarrowPanels narrow(operands, *c.narrow, packing, NarrowPanels::add(operands, *c.narrow, packing));
    return {.at = through(std::bind_front(&NarrowPanels::weight, narrow)),
            .run = run,
            .word = through(std::bind_front(&NarrowPanels::word, narrow)),
            .scale = through(std::bind_front(&NarrowPanels::scale, narrow)),
            .zero = through(std::bind_front(&NarrowPanels::zero, narrow))};
  }
  const auto load = [=, &operands, buffer = add_weights(operands, c, packing)](
                        const Expr& panel, const Expr& step, const Expr& column) {
    return operands.load_row(buffer, panel, packing.steps * width, step * width + column);
  };
  return {.at = through(load), .run = run};
}

Map packer(Operands& operands, const Contraction& c, int buffer, const Sizes& panels, int block,
           const Size& padded_depth, int run) {
  const auto element = [=, &operands, rhs = c.rhs, columns = c.columns, taps = c.taps, depth = c.depth,
                        is_open = c.rhs_takes_any_column](const Expr& inner, const Expr& row) {
    const Coordinates at = unflatten(run == 1 ? row : row / block, panels);
    const Expr step = run == 1 ? at[2] : at[2] * run + inner;
    const bool is_one_run = depth.is_live() && taps == 1;
    const Expr column = at[1] * block + (run == 1 ? inner : row % block);
    const Expr tap = is_one_run ? 0 : step / padded_depth, k = is_one_run ? step : step % padded_depth;
    const Expr near_column = is_open || columns.is_multiple_of(block) ? column : at_most(column, columns - 1);
    const Expr value = rhs(at[0], near_column, Halide::min(tap, taps - 1), at_most(k, depth - 1));
    const Expr inside =
        (columns.is_multiple_of(block) ? tap < taps : column < columns && tap < taps) && k < depth;
    return operands.store(buffer, row * (run == 1 ? block : run) + inner,
                          Halide::select(inside, value, literal(value.type(), 0)));
  };
  if (run == 1) return {.columns = block, .rows = panels.product(), .element = element};
  return {.columns = run, .rows = panels.product() * block, .element = element};
}

}  // namespace

int shared_width(const Operands& operands, int columns) {
  return std::min(operands.options().shared_panel,
                  static_cast<int>(std::bit_ceil(std::max(4U, static_cast<unsigned>(columns)))));
}

PackedRhs pack_rhs(Operands& operands, const Contraction& c, int block, const Size& padded_depth,
                   const Size& steps, int run) {
  if (c.weights && (c.weights_are_shared || c.narrow)) {
    const int width = c.weights_are_shared ? shared_width(operands, whole(c.columns)) : block;
    return dense_panels(operands, c, width, block, whole(padded_depth), whole(steps));
  }
  const Size blocks = ceil_div(c.columns, block);
  PackedRhs packed;
  int buffer = 0;
  if (c.weights) {
    buffer = add_weights(operands, c,
                         {whole(c.batches), c.taps, whole(c.depth), whole(c.columns), block,
                          whole(padded_depth), whole(steps), run});
  } else {
    buffer = operands.add_scratch(operands.stored_as(c.operand), c.batches * blocks * steps * block);
    packed.packer = packer(operands, c, buffer, {c.batches, blocks, steps / run}, block, padded_depth, run);
  }
  packed.at = [=, &operands](const Expr& batch, const Expr& panel, const Expr& step, const Expr& column) {
    return operands.load_row(buffer, affine(batch, blocks) + panel, steps * block,
                             step * (block * run) + column);
  };
  return packed;
}

Contraction::Factor stored_weights(Operands& operands, const Contraction& c) {
  constexpr int kPanel = 16;
  const int width = c.weights_are_shared ? shared_width(operands, whole(c.columns)) : kPanel;
  return [width, last = ceil_div(whole(c.columns), width) - 1, depth = c.depth,
          stored = pack_rhs(operands, c, width, c.depth, c.reduction())](
             const Expr& batch, const Expr& column, const Expr& tap, const Expr& k) {
    return stored.at(batch, Halide::min(column / width, last), tap * depth + k, column % width);
  };
}

}  // namespace tilewright::ir
