#include "relay_lite/passes/joiner.hpp"

#include <algorithm>

#include "ir/role.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

constexpr size_t kMostJoinedNodes = 64;

}  // namespace

Joiner::Joiner(const Graph& graph, std::vector<Group> groups)
    : graph_(graph),
      groups_(std::move(groups)),
      readers_(readers_of(graph)),
      group_of_(graph.nodes().size()) {
  for (int index = 0; index < std::ssize(groups_); ++index) {
    for (const int node : groups_[index].nodes) group_of_[node] = index;
  }
}

std::vector<Group> Joiner::run(const std::function<Members(int)>& grow) {
  for (int last = static_cast<int>(groups_.size()) - 1; last >= 0; --last) {
    if (groups_[last].nodes.empty()) continue;
    const Members members = grow(last);
    if (members.size() < 2 || !fits(members)) continue;
    Group whole = united(members);
    for (const int member : members) groups_[member].nodes.clear();
    for (const int node : whole.nodes) group_of_[node] = last;
    groups_[last] = std::move(whole);
  }
  std::erase_if(groups_, [](const Group& group) { return group.nodes.empty(); });
  return std::move(groups_);
}

const Node* Joiner::anchor(int index) const {
  for (const int node : groups_[index].nodes) {
    if (ir::role_of(graph_, graph_.nodes()[node]) == ir::Role::Anchor) return &graph_.nodes()[node];
  }
  return nullptr;
}

bool Joiner::has_only(int index, const std::function<bool(const Node&)>& predicate) const {
  return std::ranges::all_of(groups_[index].nodes, [&](int node) { return predicate(graph_.nodes()[node]); });
}

bool Joiner::is_elementwise(int index) const {
  return has_only(index, [&](const Node& node) {
    const ir::Role role = ir::role_of(graph_, node);
    return role == ir::Role::Elementwise || (role == ir::Role::Movement && node.inputs.empty());
  });
}

std::optional<int> Joiner::feeder(ValueId value, const Members& members) const {
  const int producer = graph_.value(value).producer;
  const auto is_member = [&](int reader) { return reader >= 0 && members.contains(group_of_[reader]); };
  if (producer < 0 || members.contains(group_of_[producer]) ||
      !std::ranges::all_of(readers_[value], is_member) ||
      ir::role_of(graph_, graph_.nodes()[producer]) == ir::Role::Opaque)
    return std::nullopt;
  return group_of_[producer];
}

Group Joiner::united(const Members& members) const {
  std::vector<int> nodes;
  for (const int member : members)
    nodes.insert(nodes.end(), groups_[member].nodes.begin(), groups_[member].nodes.end());
  std::ranges::sort(nodes);
  return group_of(graph_, std::move(nodes));
}

bool Joiner::fits(const Members& members) const {
  const Group whole = united(members);
  size_t arguments = whole.inputs.size();
  for (const int node : whole.nodes) {
    arguments += std::ranges::count_if(graph_.nodes()[node].inputs, [&](ValueId input) {
      return graph_.value(input).constant && !graph_.value(input).is_literal();
    });
  }
  return arguments <= kMostArguments && whole.nodes.size() <= kMostJoinedNodes;
}

}  // namespace tilewright::passes
