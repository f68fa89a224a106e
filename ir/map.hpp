// Algorithms without a reduction.
#pragma once

#include "ir/operands.hpp"

namespace tilewright::ir {

/// One Store for each (column, row). Neighbouring columns are neighbours in memory wherever that is possible.
struct Map {
  int columns = 1, rows = 1;
  /// The widest type that it computes, which bounds the lanes of a vector.
  int element_bytes = 4;
  std::function<Store(const Expr& column, const Expr& row)> element;
  /// The rows along the innermost of their axes. A loop over just these needs no division.
  int line = 1;
};

/// Walks `shape` in the order in which `layouts[0]` stores it. Columns span as many inner axes as every
/// layout can step through with one stride.
Map map_over(const Shape& shape, const std::vector<Layout>& layouts,
             std::function<Store(const Coordinates&)> element);

/// The algorithm of a workload that has no anchor.
Map as_map(Operands& operands);

}  // namespace tilewright::ir
