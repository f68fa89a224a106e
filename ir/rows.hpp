// Reductions along whole axes, softmax and normalisation: a few passes over each row of a tensor.
#pragma once

#include "ir/instance.hpp"

namespace tilewright::ir {

/// Each (column, row) is one independent reduction over `length` positions. If the input's innermost axis is
/// reduced there is one column, and positions are neighbours in memory; otherwise columns are.
struct Rows {
  /// One for each reduction of the earlier passes.
  using Totals = std::vector<Expr>;

  Expr term(const Reduction& reduction, const Totals& totals, const Expr& column, const Expr& row,
            const Expr& position) const;
  /// The formula's result, where there is one for each position.
  Expr result(const Totals& totals, const Expr& column, const Expr& row, const Expr& position) const;
  Store finish(const Totals& totals, const Expr& column, const Expr& row, const Expr& position) const;

  Size columns = 1, rows = 1, length = 1;
  int element_bytes = 4;
  /// The reductions of one pass share a loop. Each takes its terms in any order.
  std::vector<std::vector<Reduction>> passes;
  /// True if there is an output for each position; otherwise the positions that are finished count the
  /// formula's picks.
  bool keeps_length = false;
  int picks = 1;
  Instance instance;
  Axes column_axes, row_axes, position_axes;
  /// If set, results go here and not to the workload's output.
  std::function<Store(const Expr& result, const Expr& row, const Expr& position)> destination;
  /// Keeps alive a node and a form that the graph does not have.
  std::shared_ptr<const void> owner;
};

Rows as_rows(const Instance& instance);

/// Whether the nodes up to the one that makes `value` reduce along its last axis alone, and keep that axis,
/// as a norm does. A Reshape may then regroup the rows. The second gives those nodes if so, with the rows
/// counted in the order of the other axes.
bool is_made_by_rows(const Graph& graph, ValueId value);
std::optional<Rows> rows_that_make(Operands& operands, ValueId value);

}  // namespace tilewright::ir
