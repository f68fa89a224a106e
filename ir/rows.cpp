#include "ir/rows.hpp"

#include <algorithm>
#include "ir/definitions.hpp"
#include "ir/role.hpp"

namespace tilewright::ir {
namespace {

Point point_of(const Rows& rows, const Rows::Totals& totals, const Expr& column, const Expr& row,
               const Expr& position) {
  Point point;
  for (size_t index = 0; index < totals.size(); ++index)
    point.set(rows.instance.form->reductions[index].total, totals[index]);
  return point.walk(rows.column_axes, column).walk(rows.row_axes, row).walk(rows.position_axes, position);
}

using Composed = std::pair<Node, Form>;

std::optional<Composed> composed_rows(const Graph& graph, ValueId value) {
  const int producer = graph.value(value).producer;
  if (producer >= 0 && regroups_rows(graph, graph.nodes()[producer]))
    return composed_rows(graph, graph.nodes()[producer].inputs[0]);
  const auto before = std::span(graph.nodes()).first(producer + 1);
  if (std::ranges::none_of(before, reduces_rows, &Node::op)) return std::nullopt;
  const std::optional<Node> node = composed(graph, value);
  const std::optional<Form> form = node ? form_of(definition_of(graph, *node)) : std::nullopt;
  const bool suits = form && form->kind == FormKind::Rows && form->keeps_reduced &&
                     form->reduced.size() == 1 && form->coordinates == form->axes &&
                     form->reduced[0] == form->axes.back();
  return suits ? std::optional(Composed{*node, *form}) : std::nullopt;
}

}  // namespace

Expr Rows::term(const Reduction& reduction, const Totals& totals, const Expr& column, const Expr& row,
                const Expr& position) const {
  return instance.evaluate(reduction.term, point_of(*this, totals, column, row, position));
}

Expr Rows::result(const Totals& totals, const Expr& column, const Expr& row, const Expr& position) const {
  return instance.evaluate(instance.form->result, point_of(*this, totals, column, row, position));
}

Store Rows::finish(const Totals& totals, const Expr& column, const Expr& row, const Expr& position) const {
  if (destination) return destination(result(totals, column, row, position), row, position);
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

bool is_made_by_rows(const Graph& graph, ValueId value) { return composed_rows(graph, value).has_value(); }

std::optional<Rows> rows_that_make(Operands& operands, ValueId value) {
  std::optional<Composed> found = composed_rows(operands.graph(), value);
  if (!found) return std::nullopt;
  const auto own = std::make_shared<const Composed>(std::move(*found));
  Rows rows = as_rows({&operands, &own->first, &own->second});
  rows.owner = own;
  rows.column_axes.clear();
  rows.row_axes.assign(own->second.axes.begin(), own->second.axes.end() - 1);
  rows.columns = 1;
  rows.rows = points_of(rows.row_axes);
  return rows;
}

}  // namespace tilewright::ir
