// Tensor expressions as Halide expressions.
#pragma once

#include <functional>
#include <map>

#include "ir/formula.hpp"
#include "ir/indexing.hpp"

namespace tilewright::ir {

/// Gives an element of a stage, in its compute type. The coordinates are always inside it.
using StageReader = std::function<Expr(const te::Stage&, const Coordinates&)>;

/// Values for axes, and for other nodes that are not to be worked out. An axis that is left out is 0.
struct Point {
  Point& set(const te::Expr& node, const Expr& value);
  /// Walks the axes in row-major order with one index.
  Point& walk(const Axes& axes, const Expr& index);

  std::map<const te::Node*, Expr> values;
};

Expr translate(const te::Expr& expression, Point point, const StageReader& read = nullptr);

/// An index plus `shift`, which is added to its constant.
Expr translate_index(const te::Expr& index, const Point& point, const Size& shift = 0);

/// The stage's body at `point`, which has its axes and then its reduce axes.
Expr stage_body(const te::Stage& stage, const Coordinates& point, const StageReader& read);

/// An element of a stage. The steps of a reduction are all written out.
Expr stage_element(const te::Stage& stage, const Coordinates& at, const StageReader& read);

/// A reduction's total after the step at `point`.
Expr stage_update(const te::Stage& stage, const Expr& total, const Coordinates& point,
                  const StageReader& read);

/// What a reduction starts from, and a total after one more term.
Expr identity(ops::ReduceKind kind, DType dtype);
Expr combine(ops::ReduceKind kind, const Expr& total, const Expr& term);

/// One step of a sum of products, in the total's type. It is not strict, which allows a fused multiply-add.
inline Expr multiply_add(const Expr& total, const Expr& a, const Expr& b) {
  return total + Halide::cast(total.type(), a) * Halide::cast(total.type(), b);
}

}  // namespace tilewright::ir
