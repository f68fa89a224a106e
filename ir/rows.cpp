#include "ir/rows.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;
using Totals = Rows::Totals;

/// An operator without its indexing.
struct Formula {
  std::vector<Rows::Pass> passes;
  bool keeps_length = false;
  std::function<Expr(const Expr& x, const Totals& totals)> result;
};

Expr itself(const Expr& x, const Expr& /*position*/, const Totals& /*totals*/) { return x; }

Formula reduction(ops::ReduceKind kind, Halide::Type type, int length) {
  Rows::Pass pass{literal(type, 0), BinaryKind::Add, itself};
  if (kind == ops::ReduceKind::Product) pass = {literal(type, 1), BinaryKind::Mul, itself};
  if (kind == ops::ReduceKind::Min) pass = {highest(type), BinaryKind::Min, itself};
  if (kind == ops::ReduceKind::Max) pass = {lowest(type), BinaryKind::Max, itself};
  return {{pass}, false, [=](const Expr&, const Totals& totals) {
            return kind == ops::ReduceKind::Mean ? divide(totals[0], literal(type, length)) : totals[0];
          }};
}

Formula position_of_extreme(const ops::ArgReduce& op, Halide::Type type, int length) {
  Formula formula = reduction(op.largest ? ops::ReduceKind::Max : ops::ReduceKind::Min, type, length);
  const Expr none = op.last ? 0 : length - 1;
  formula.passes.push_back(
      {none, op.last ? BinaryKind::Max : BinaryKind::Min,
       [=](const Expr& x, const Expr& position, const Totals& totals) {
         const Expr equal = apply(BinaryKind::Equal, x, totals[0]);
         return Halide::select(type.is_float() ? equal || apply(UnaryKind::IsNan, x) : equal, position, none);
       }});
  formula.result = [](const Expr&, const Totals& totals) { return Halide::cast<int64_t>(totals[1]); };
  return formula;
}

Formula softmax(const ops::Softmax& op, Halide::Type type) {
  // Less the largest value, no exponential overflows.
  const auto exponential = [](const Expr& x, const Expr&, const Totals& totals) {
    return apply(UnaryKind::Exp, subtract(x, totals[0]));
  };
  return {{{lowest(type), BinaryKind::Max, itself}, {literal(type, 0), BinaryKind::Add, exponential}},
          true,
          [=](const Expr& x, const Totals& totals) {
            if (op.logarithm) return subtract(subtract(x, totals[0]), apply(UnaryKind::Log, totals[1]));
            return multiply(exponential(x, {}, totals), divide(literal(type, 1), totals[1]));
          }};
}

Formula normalization(const ops::Normalize& op, Halide::Type type, int length) {
  const Expr count = literal(type, length);
  // The variance takes a pass of its own: the mean of squares less the squared mean would cancel.
  const auto deviation = [=](const Expr& x, const Totals& totals) {
    return op.centered ? subtract(x, divide(totals[0], count)) : x;
  };
  Formula formula{.keeps_length = true};
  if (op.centered) formula.passes.push_back({literal(type, 0), BinaryKind::Add, itself});
  formula.passes.push_back(
      {literal(type, 0), BinaryKind::Add, [=](const Expr& x, const Expr&, const Totals& totals) {
         const Expr distance = deviation(x, totals);
         return multiply(distance, distance);
       }});
  formula.result = [=](const Expr& x, const Totals& totals) {
    const Expr spread = apply(UnaryKind::Sqrt, add(divide(totals.back(), count), literal(type, op.epsilon)));
    return multiply(deviation(x, totals), divide(literal(type, 1), spread));
  };
  return formula;
}

std::vector<int64_t> reduced_axes(const Op& op) {
  if (const auto* reduce = std::get_if<ops::Reduce>(&op)) return reduce->axes;
  if (const auto* normalize = std::get_if<ops::Normalize>(&op)) return normalize->axes;
  if (const auto* search = std::get_if<ops::ArgReduce>(&op)) return {search->axis};
  return {std::get<ops::Softmax>(op).axis};
}

Formula formula_of(const Op& op, Halide::Type type, int length) {
  if (const auto* reduce = std::get_if<ops::Reduce>(&op)) return reduction(reduce->kind, type, length);
  if (const auto* normalize = std::get_if<ops::Normalize>(&op))
    return normalization(*normalize, type, length);
  if (const auto* search = std::get_if<ops::ArgReduce>(&op))
    return position_of_extreme(*search, type, length);
  return softmax(std::get<ops::Softmax>(op), type);
}

}  // namespace

Rows as_rows(Operands& operands) {
  const Node& node = *operands.anchor();
  const ValueId source = node.inputs[0];
  const TensorType& type = operands.graph().type(source);
  const std::vector<int64_t> reduced = reduced_axes(node.op);
  const std::vector<int> order = memory_order(type.shape, operands.layout_of(source).strides);
  std::vector<int> column_axes;
  std::vector<int> row_axes;
  std::vector<int> position_axes;
  for (const int axis : order) {
    if (std::ranges::find(reduced, axis) != reduced.end()) {
      position_axes.push_back(axis);
    } else {
      (axis == order.back() ? column_axes : row_axes).push_back(axis);
    }
  }
  const AxisGroup columns(type.shape, column_axes);
  const AxisGroup rows(type.shape, row_axes);
  const AxisGroup positions(type.shape, position_axes);
  const auto place = [=](const Expr& column, const Expr& row, const Expr& position) {
    Coordinates at(type.shape.size());
    columns.assign(column, at);
    rows.assign(row, at);
    positions.assign(position, at);
    return at;
  };

  const Formula formula = formula_of(node.op, compute_type(type.dtype), positions.size());
  Rows result{columns.size(), rows.size(), positions.size(),
              std::max(4, static_cast<int>(size_of(type.dtype)))};
  result.passes = formula.passes;
  result.keeps_length = formula.keeps_length;
  result.input = [=, &operands](const Expr& column, const Expr& row, const Expr& position) {
    return operands.at(source, place(column, row, position));
  };
  result.finish = [=, &operands](const Totals& totals, const Expr& column, const Expr& row,
                                 const Expr& position) {
    const Coordinates at = place(column, row, position);
    return operands.finish(at, formula.result(operands.at(source, at), totals));
  };
  return result;
}

}  // namespace tilewright::ir
