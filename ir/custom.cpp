#include "ir/custom.hpp"

#include <map>

#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

using ops::BinaryKind;

/// Halide's own arithmetic, through which it can see that an index is dense. Undefined where that would
/// differ from the primitive.
Expr plain_arithmetic(const te::Node& node, const std::vector<Expr>& x) {
  if (!node.is_exact) return {};
  if (std::holds_alternative<ops::Cast>(node.op)) return Halide::cast(compute_type(node.dtype), x[0]);
  if (const auto* unary = std::get_if<ops::Unary>(&node.op))
    return unary->kind == ops::UnaryKind::Neg ? -x[0] : Expr();
  const std::optional<BinaryKind> kind = te::binary_kind(node);
  if (kind == BinaryKind::Add) return x[0] + x[1];
  if (kind == BinaryKind::Sub) return x[0] - x[1];
  if (kind == BinaryKind::Mul) return x[0] * x[1];
  if (kind == BinaryKind::Mod) return x[0] % x[1];
  if (kind == BinaryKind::Div && node.operands[0]->range.low >= 0) return x[0] / x[1];
  return {};
}

Expr applied(const te::Node& node, const std::vector<Expr>& x) {
  if (Expr plain = plain_arithmetic(node, x); plain.defined()) return plain;
  if (const auto* unary = std::get_if<ops::Unary>(&node.op)) return apply(unary->kind, x[0]);
  if (const auto kind = te::binary_kind(node)) return apply(*kind, x[0], x[1]);
  if (const auto* cast = std::get_if<ops::Cast>(&node.op)) return convert(x[0], cast->to);
  return Halide::select(x[0], x[1], x[2]);
}

/// Kernels compute both values of a select, so an index that may stray in the dropped one is clamped.
Coordinates inside(const te::Node& read, Coordinates indices) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const te::Range& range = read.operands[axis]->range;
    const int last = static_cast<int>(read.source->type.shape[axis] - 1);
    if (range.high > last) indices[axis] = Halide::min(indices[axis], last);
    if (range.low < 0) indices[axis] = Halide::max(indices[axis], 0);
    indices[axis] = Halide::cast<int32_t>(indices[axis]);
  }
  return indices;
}

std::vector<Expr> translate(const te::Stage& stage, const std::vector<te::Expr>& roots,
                            const Coordinates& point, const StageReader& read) {
  std::map<const te::Node*, Expr> known;
  for (const auto* axes : {&stage.axes, &stage.reduce_axes}) {
    for (const te::Expr& axis : *axes) known.emplace(axis.get(), point.at(known.size()));
  }
  const auto all_of = [&](const std::vector<te::Expr>& nodes) {
    std::vector<Expr> values;
    values.reserve(nodes.size());
    for (const te::Expr& node : nodes) values.push_back(known.at(node.get()));
    return values;
  };
  for (const te::Node* node : te::nodes_of(roots)) {
    switch (node->kind) {
      case te::NodeKind::Axis: break;
      case te::NodeKind::Constant: known[node] = literal(node->value); break;
      case te::NodeKind::Read:
        known[node] = read(*node->source, inside(*node, all_of(node->operands)));
        break;
      case te::NodeKind::Apply: known[node] = applied(*node, all_of(node->operands)); break;
    }
  }
  return all_of(roots);
}

}  // namespace

Expr stage_body(const te::Stage& stage, const Coordinates& point, const StageReader& read) {
  return translate(stage, {stage.body}, point, read)[0];
}

Expr stage_identity(const te::Stage& stage) {
  const Halide::Type type = compute_type(stage.type.dtype);
  if (stage.reduction == ops::ReduceKind::Min) return highest(type);
  if (stage.reduction == ops::ReduceKind::Max) return lowest(type);
  return literal(type, stage.reduction == ops::ReduceKind::Product ? 1 : 0);
}

Expr stage_update(const te::Stage& stage, const Expr& total, const Coordinates& point,
                  const StageReader& read) {
  if (stage.is_contraction()) {
    // Not strict, which allows a fused multiply-add.
    const std::vector<Expr> factors = translate(stage, stage.body->operands, point, read);
    return total + factors[0] * factors[1];
  }
  const Expr value = stage_body(stage, point, read);
  switch (stage.reduction) {
    case ops::ReduceKind::Min: return apply(BinaryKind::Min, total, value);
    case ops::ReduceKind::Max: return apply(BinaryKind::Max, total, value);
    case ops::ReduceKind::Product: return multiply(total, value);
    default: return add(total, value);
  }
}

}  // namespace tilewright::ir
