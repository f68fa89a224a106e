// Passes build a new graph from an old one, node by node.
#pragma once

#include <vector>

#include "ops/graph.hpp"

namespace tilewright::passes {

/// The nodes that read each value, once each. A graph output counts as a reader of index -1.
std::vector<std::vector<int>> readers_of(const Graph& graph);

class Rewriter {
 public:
  explicit Rewriter(const Graph& source);

  /// What stands for a value of the source in the result.
  ValueId mapped(ValueId value);
  std::vector<ValueId> mapped(const std::vector<ValueId>& values);
  void replace(ValueId value, ValueId replacement);
  /// Adds a node of the source as it is.
  void copy(const Node& node);
  /// Adds the outputs, and drops whatever they do not need.
  Graph finish();

  Graph result;

 private:
  const Graph& source_;
  std::vector<ValueId> mapping_;
};

}  // namespace tilewright::passes
