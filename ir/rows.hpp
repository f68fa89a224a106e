// Reductions along whole axes, softmax and normalisation: a few passes over each row of a tensor.
#pragma once

#include "ir/operands.hpp"

namespace tilewright::ir {

/// Each (column, row) is one independent reduction over `length` positions. If the input's innermost axis is
/// reduced there is one column, and positions are neighbours in memory; otherwise columns are.
struct Rows {
  /// What the earlier passes found.
  using Totals = std::vector<Expr>;

  /// Combines one term per position, in any order.
  struct Pass {
    Expr identity;
    ops::BinaryKind combine = ops::BinaryKind::Add;
    std::function<Expr(const Expr& x, const Expr& position, const Totals& totals)> term;
  };

  int columns = 1, rows = 1, length = 1;
  int element_bytes = 4;
  std::function<Expr(const Expr& column, const Expr& row, const Expr& position)> input;
  std::vector<Pass> passes;
  /// True if there is an output for each position; otherwise only position 0 is finished.
  bool keeps_length = false;
  std::function<Store(const Totals& totals, const Expr& column, const Expr& row, const Expr& position)>
      finish;
};

/// The algorithm of a workload whose anchor is Rows.
Rows as_rows(Operands& operands);

}  // namespace tilewright::ir
