#include "ir/translation.hpp"

#include "ir/elementwise.hpp"
#include "ops/te/algebra.hpp"

namespace tilewright::ir {
namespace {

using ops::BinaryKind;

/// Integer arithmetic that cannot wrap uses Halide's own, through which it can see that an index is dense.
Expr applied(const te::Node& node, const std::vector<Expr>& x) {
  const std::optional<BinaryKind> exact = node.is_exact ? te::binary_kind(node) : std::nullopt;
  if (exact == BinaryKind::Add) return x[0] + x[1];
  if (exact == BinaryKind::Sub) return x[0] - x[1];
  if (exact == BinaryKind::Mul) return x[0] * x[1];
  if ((exact == BinaryKind::Div || exact == BinaryKind::Mod) &&
      node.operands[1]->kind == te::NodeKind::Size && node.operands[0]->range.low >= 0)
    return exact == BinaryKind::Div ? x[0] / node.operands[1]->count : x[0] % node.operands[1]->count;
  if (exact == BinaryKind::Mod) return x[0] % x[1];
  if (exact == BinaryKind::Div && node.operands[0]->range.low >= 0) return x[0] / x[1];
  if (const auto* binary = std::get_if<ops::Binary>(&node.op)) return apply(*binary, x[0], x[1]);
  if (const auto* unary = std::get_if<ops::Unary>(&node.op))
    return node.is_exact && unary->kind == ops::UnaryKind::Neg ? -x[0] : apply(unary->kind, x[0]);
  if (const auto* cast = std::get_if<ops::Cast>(&node.op))
    return node.is_exact ? Halide::cast(compute_type(cast->to), x[0]) : convert(x[0], cast->to);
  return Halide::select(x[0], x[1], x[2]);
}

struct Translator {
  Point point;
  const StageReader& read;

  Expr operator()(const te::Expr& expression) {
    if (const auto known = point.values.find(expression.get()); known != point.values.end())
      return known->second;
    const te::Node& node = *expression;
    if (node.kind == te::NodeKind::Axis) return 0;
    if (node.kind == te::NodeKind::Constant) return literal(node.value);
    if (node.kind == te::NodeKind::Size) return value_of(node.count);
    if (node.is_exact && !node.reads_data) {
      if (const te::Affine sum(expression); sum.terms != Axes{expression})
        return point.values[&node] = of_sum(sum, 0);
    }
    Coordinates operands(node.operands.size());
    std::ranges::transform(node.operands, operands.begin(), std::ref(*this));
    if (!node.source) return point.values[&node] = applied(node, operands);
    // Kernels compute both values of a select, so an index that may stray in the dropped one is clamped.
    for (size_t axis = 0; axis < operands.size(); ++axis) {
      const auto [low, high] = node.operands[axis]->span();
      const Size last = node.source->type.size(axis) - 1;
      const bool may_pass = !is_at_most(high, last);
      if (may_pass)
        operands[axis] = Halide::min(operands[axis], Halide::cast(operands[axis].type(), value_of(last)));
      if (low.least() < 0 || (may_pass && last.least() < 0)) operands[axis] = Halide::max(operands[axis], 0);
      operands[axis] = Halide::cast<int32_t>(operands[axis]);
    }
    return point.values[&node] = read(*node.source, operands);
  }

  Expr of_sum(const te::Affine& sum, const Size& shift) {
    Coordinates terms(sum.terms.size());
    std::ranges::transform(sum.terms, terms.begin(), std::ref(*this));
    return affine(flatten(terms, sum.coefficients), 1, sum.live + sum.offset + shift);
  }
};

Point point_of(const te::Stage& stage, const Coordinates& at) {
  Point point;
  for (size_t axis = 0; axis < at.size(); ++axis)
    point.set(axis < stage.axes.size() ? stage.axes[axis] : stage.reduce_axes[axis - stage.axes.size()],
              at[axis]);
  return point;
}

}  // namespace

Point& Point::set(const te::Expr& node, const Expr& value) {
  values[node.get()] = value;
  return *this;
}

Point& Point::walk(const Axes& axes, const Expr& index) {
  const Coordinates parts = unflatten(index, extents_of(axes));
  for (size_t axis = 0; axis < axes.size(); ++axis) set(axes[axis], parts[axis]);
  return *this;
}

Expr translate(const te::Expr& expression, Point point, const StageReader& read) {
  return Translator{std::move(point), read}(expression);
}

Expr translate_index(const te::Expr& index, const Point& point, const Size& shift) {
  return Translator{point, nullptr}.of_sum(te::Affine(index), shift);
}

Expr stage_body(const te::Stage& stage, const Coordinates& point, const StageReader& read) {
  return translate(stage.body, point_of(stage, point), read);
}

Expr stage_element(const te::Stage& stage, const Coordinates& at, const StageReader& read) {
  Expr total;
  for (int step = 0; step < fixed_points_of(stage.reduce_axes); ++step) {
    const Expr term = translate(stage.body, point_of(stage, at).walk(stage.reduce_axes, step), read);
    total = step == 0 ? term : combine(stage.reduction, total, term);
  }
  return total;
}

Expr stage_update(const te::Stage& stage, const Expr& total, const Coordinates& point,
                  const StageReader& read) {
  Translator at{point_of(stage, point), read};
  if (!stage.is_contraction()) return combine(stage.reduction, total, at(stage.body));
  const Expr a = at(stage.body->operands[0]);
  return multiply_add(total, a, at(stage.body->operands[1]));
}

Expr identity(ops::ReduceKind kind, DType dtype) { return literal(te::identity_of(kind, dtype)); }

Expr combine(ops::ReduceKind kind, const Expr& total, const Expr& term) {
  using enum ops::ReduceKind;
  if (kind == Min || kind == Max) return apply(kind == Min ? BinaryKind::Min : BinaryKind::Max, total, term);
  return kind == Product ? multiply(total, term) : add(total, term);
}

}  // namespace tilewright::ir
