#include "ir/pairs.hpp"

namespace tilewright::ir {
namespace {

using Halide::Internal::Call;

WeightMatrix paired_weights(const WeightMatrix& single, int depth, int columns) {
  const int64_t pairs = ceil_div(depth, 2);
  WeightMatrix paired{Tensor({DType::Int32, {std::ssize(single.starts), pairs, columns}}), {}, columns, 1};
  const int16_t* const halves = single.values.values<int16_t>().data();
  int32_t* word = paired.values.values<int32_t>().data();
  for (const int64_t start : single.starts) {
    paired.starts.push_back(std::ssize(paired.starts) * pairs * columns);
    const auto half = [&](int64_t k, int64_t column) -> uint32_t {
      if (start < 0 || k >= depth) return 0;
      return static_cast<uint16_t>(halves[start + k * single.depth_stride + column * single.column_stride]);
    };
    for (int64_t k = 0; k < depth; k += 2) {
      for (int64_t column = 0; column < columns; ++column)
        *word++ = static_cast<int32_t>(half(k, column) | half(k + 1, column) << 16U);
    }
  }
  return paired;
}

}  // namespace

Contraction in_pairs(const Contraction& whole) {
  const int depth = whole.depth;
  Contraction paired = whole;
  paired.depth = ceil_div(depth, 2);
  paired.operand = DType::Int32;
  paired.multiply = [](const Expr& a, const Expr& b) {
    return Call::make(a.type(), kPairProductCall, {a, b}, Call::PureExtern);
  };
  paired.lhs = nullptr;
  paired.lhs_is_costly = true;
  // After an odd depth the last word takes in whatever follows, which meets a zero in the rhs.
  paired.stage_lhs = [stage = whole.stage_lhs](bool /*packed*/) {
    auto [copy, single] = stage(true);
    const Contraction::Factor factor = [single = single](const Expr& batch, const Expr& row, const Expr& tap,
                                                         const Expr& k) {
      return Call::make(Halide::Int(32), kPairAtCall, {single(batch, row, tap, k * 2)}, Call::PureExtern);
    };
    return std::pair(copy, factor);
  };
  paired.rhs = [=, single = whole.rhs](const Expr& batch, const Expr& column, const Expr& tap,
                                       const Expr& k) {
    const auto half = [&](const Expr& index) {
      const Expr value =
          Halide::reinterpret<uint16_t>(single(batch, column, tap, Halide::min(index, depth - 1)));
      return Halide::cast<uint32_t>(Halide::select(index < depth, value, 0));
    };
    return Halide::reinterpret<int32_t>(half(k * 2) | half(k * 2 + 1) << 16);
  };
  if (whole.weights) {
    paired.weights = [=, single = whole.weights, columns = whole.columns] {
      return paired_weights(single(), depth, columns);
    };
  }
  return paired;
}

}  // namespace tilewright::ir
