// The passes that follow `fuse` make one group of several.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "relay_lite/passes/fusion.hpp"

namespace tilewright::passes {

/// Groups go by their position. A union grows backwards from its last group, whose output alone leaves it.
class Joiner {
 public:
  using Members = std::set<int>;

  Joiner(const Graph& graph, std::vector<Group> groups);

  /// Calls `grow` for each group that is in no union yet, from the last, and joins the members that it
  /// returns.
  std::vector<Group> run(const std::function<Members(int last)>& grow);

  const Graph& graph() const { return graph_; }
  const Group& group(int index) const { return groups_[index]; }
  ValueId output(int index) const { return graph_.nodes()[groups_[index].nodes.back()].outputs[0]; }
  /// Its first, or null.
  const Node* anchor(int index) const;
  bool has_only(int index, const std::function<bool(const Node&)>& predicate) const;
  bool is_elementwise(int index) const;

  /// The group that computes a value, if none but the members read it.
  std::optional<int> feeder(ValueId value, const Members& members) const;
  Group united(const Members& members) const;
  /// Whether one kernel could take all their operands.
  bool fits(const Members& members) const;

 private:
  const Graph& graph_;
  std::vector<Group> groups_;
  std::vector<std::vector<int>> readers_;
  /// By node.
  std::vector<int> group_of_;
};

}  // namespace tilewright::passes
