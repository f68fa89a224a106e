#include "ir/rows.hpp"

#include <algorithm>

namespace tilewright::ir {
namespace {

Point point_of(const Rows& rows, const Rows::Totals& totals, const Expr& column, const Expr& row,
               const Expr& position) {
  Point point;
  for (size_t index = 0; index < totals.size(); ++index)
    point.set(rows.instance.form->reductions[index].total, totals[index]);
  return point.walk(rows.column_axes, column).walk(rows.row_axes, row).walk(rows.position_axes, position);
}

}  // namespace

Expr Rows::term(const Reduction& reduction, const Totals& totals, const Expr& column, const Expr& row,
                const Expr& position) const {
  return instance.evaluate(reduction.term, point_of(*this, totals, column, row, position));
}

Store Rows::finish(const Totals& totals, const Expr& column, const Expr& row, const Expr& position) const {
  if (keeps_length) return instance.finish(point_of(*this, totals, column, row, position));
  return instance.finish(point_of(*this, totals, column, row, 0).walk(instance.form->picks, position));
}

Rows as_rows(const Instance& instance) {
  const Form& form = *instance.form;
  Axes axes = those(form.axes, [&](const te::Expr& axis) { return !contains(form.picks, axis); });
  if (!form.keeps_reduced) axes.insert(axes.end(), form.reduced.begin(), form.reduced.end());
  Rows rows{.keeps_length = form.keeps_reduced, .instance = instance};
  // The loops follow the largest tensor that the first pass reads.
  std::vector<int64_t> strides(axes.size());
  int64_t largest = 0;
  for (const te::Node* node : te::nodes_of(form.reductions[0].term)) {
    if (!node->source || element_count(node->source->type.largest().shape) <= largest) continue;
    largest = element_count(node->source->type.largest().shape);
    const te::Expr read = te::read(node->source, node->operands);
    std::ranges::transform(axes, strides.begin(), [&](const te::Expr& axis) {
      return std::abs(instance.stride_of(read, axis).most());
    });
  }
  const std::vector<int> order = memory_order(extents_of(axes), strides);
  for (const int axis : order)
    (contains(form.reduced, axes[axis]) ? rows.position_axes
     : axis == order.back()             ? rows.column_axes
                                        : rows.row_axes)
        .push_back(axes[axis]);
  rows.columns = points_of(rows.column_axes);
  rows.rows = points_of(rows.row_axes);
  rows.length = points_of(rows.position_axes);
  rows.picks = fixed_points_of(form.picks);
  for (const Reduction& reduction : form.reductions) {
    rows.passes.resize(reduction.pass + 1);
    rows.passes.back().push_back(reduction);
    rows.element_bytes = std::max(rows.element_bytes, static_cast<int>(size_of(reduction.term->dtype)));
  }
  return rows;
}

}  // namespace tilewright::ir
