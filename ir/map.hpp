// Algorithms without a reduction.
#pragma once

#include "ir/instance.hpp"

namespace tilewright::ir {

/// One Store for each (column, row). Neighbouring columns are neighbours in memory wherever that is possible.
struct Map {
  Size columns = 1, rows = 1;
  /// The widest type that it computes, which bounds the lanes of a vector.
  int element_bytes = 4;
  std::function<Store(const Expr& column, const Expr& row)> element;
  /// The rows along the innermost of their axes. A loop over just these needs no division.
  Size line = 1;
  /// Each row has this many more elements, which are stored one by one: the padding at its ends.
  int edges = 0;
  std::function<Store(const Expr& edge, const Expr& row)> edge;
};

/// Walks `shape` in the order in which `layouts[0]` stores it. Columns span as many inner axes as every
/// layout can step through with one stride.
Map map_over(const Sizes& shape, const std::vector<Layout>& layouts,
             std::function<Store(const Coordinates&)> element);

/// The algorithm of a workload that has no anchor, and so no form, or whose anchor is a Map.
Map as_map(const Instance& instance);
/// The same for a workload that may be a bundle: one for each output.
std::vector<Map> as_maps(const Instance& instance);

}  // namespace tilewright::ir
