#include "ir/contraction.hpp"
#include "ir/intrinsics.hpp"

namespace tilewright::ir {
Contraction in_pairs(const Contraction& whole) {
  const Size depth = whole.depth;
  Contraction paired = whole;
  paired.depth = ceil_div(depth, 2);
  paired.operand = DType::Int32;
  paired.accumulate = [](const Expr& total, const Expr& a, const Expr& b) {
    return total + call(kPairProductCall, a.type(), {a, b});
  };
  paired.lhs = nullptr;
  paired.lhs_is_costly = true;
  // After an odd depth the last word takes in whatever follows, which meets a zero in the rhs.
  paired.stage_lhs = [stage = whole.stage_lhs](bool /*packed*/) {
    auto [copy, single] = stage(true);
    const Contraction::Factor factor = [single = single](const Expr& batch, const Expr& row, const Expr& tap,
                                                         const Expr& k) {
      return call(kPairAtCall, Halide::Int(32), {single(batch, row, tap, k * 2)});
    };
    return std::pair(copy, factor);
  };
  paired.rhs = [=, single = whole.rhs](const Expr& batch, const Expr& column, const Expr& tap,
                                       const Expr& k) {
    const auto half = [&](const Expr& index) {
      const Expr value = Halide::reinterpret<uint16_t>(single(batch, column, tap, at_most(index, depth - 1)));
      return Halide::cast<uint32_t>(Halide::select(index < depth, value, 0));
    };
    return Halide::reinterpret<int32_t>(half(k * 2) | half(k * 2 + 1) << 16);
  };
  if (whole.weights) {
    paired.weights = [single = whole.weights, batches = whole.batches, taps = whole.taps, depth,
                      columns = whole.columns] {
      const WeightPacking sizes{.taps = taps,
                                .depth = static_cast<int>(depth.fixed()),
                                .columns = static_cast<int>(columns.fixed())};
      return in_words(single(), sizes,
                      {DType::Int32, 16, {0, 16}, std::vector<int16_t>((batches * columns).fixed())});
    };
  }
  return paired;
}

}  // namespace tilewright::ir
