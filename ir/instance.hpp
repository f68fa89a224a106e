// A form over a workload's buffers. The algorithms that schedules see are all made from this.
#pragma once

#include "ir/form.hpp"
#include "ir/narrow_panels.hpp"
#include "ir/operands.hpp"
#include "ir/weights.hpp"

namespace tilewright::ir {

/// Copies are cheap, and refer to the same operands and form.
struct Instance {
  Operands* operands;
  const Node* node;
  const Form* form;

  Expr evaluate(const te::Expr& expression, const Point& point) const;
  /// Writes the output's element, from a point that has the reductions' totals.
  Store finish(const Point& point) const;
  Store finish(Point point, const Expr& total) const {
    return finish(point.set(form->reductions[0].total, total));
  }

  /// What a Read reads, and how far in memory it moves with one step of an axis.
  ValueId source_of(const te::Expr& read) const;
  Size stride_of(const te::Expr& read, const te::Expr& axis) const;

  /// The rest is for a lhs that has a `read`. These coordinates may lie in its padding.
  Coordinates lhs_place(const Point& point) const;
  /// Whether they do not, along the axes from `first` to before `end`.
  Expr is_inside(const Coordinates& place, size_t first = 0, size_t end = SIZE_MAX) const;
  /// The nearest element that exists.
  /// Along `inner_axis` the place is inside already.
  Expr nearest(Coordinates place, size_t inner_axis = SIZE_MAX) const;
  /// The element where `inside` holds, and otherwise `fill`.
  Expr padded(const Coordinates& place, const Expr& inside, const Expr& fill) const;

  /// The rhs, if it is a constant whose elements lie evenly along the depth and the column. Otherwise null.
  std::function<WeightMatrix()> weights() const;
  /// The same for a rhs that is dequantised from such a constant.
  std::optional<NarrowMatrix> narrow_weights() const;
};

}  // namespace tilewright::ir
