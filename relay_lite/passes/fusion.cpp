#include "relay_lite/passes/fusion.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ir/role.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

using ir::Role;

/// These bound the size of one kernel's expression, which each register of a tile repeats.
// A step on integers is one instruction, and counts half.
constexpr double kMostNodes = 32;
constexpr int64_t kMostFusedTaps = 4;

/// Grows groups from the outputs backwards: a node joins the group that has all of its readers.
class Fuser {
 public:
  Fuser(const Graph& graph, int opt_level)
      : graph_(graph),
        opt_level_(opt_level),
        readers_(readers_of(graph)),
        is_generated_(find_generators(graph)),
        members_(graph.nodes().size()) {}

  std::vector<Group> run() {
    for (size_t index = 0; index < members_.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      const Role role = ir::role_of(graph_, node);
      follows_anchor_.push_back(
          role == Role::Anchor ||
          (role == Role::Elementwise && std::ranges::any_of(node.inputs, [&](ValueId input) {
             const int producer = graph_.value(input).producer;
             return producer >= 0 && follows_anchor_[producer] && readers_[input].size() == 1;
           })));
    }
    for (int index = static_cast<int>(graph_.nodes().size()) - 1; index >= 0; --index) {
      const Node& node = graph_.nodes()[index];
      Member& member = members_[index];
      member.role = ir::role_of(graph_, node);
      if (opt_level_ == 0 || !join(node, member, follows_anchor_[index])) {
        member = {member.role, static_cast<int>(open_.size()), true};
        open_.emplace_back();
      }
      Open& group = open_[member.group];
      group.nodes.push_back(index);
      group.size +=
          member.role == Role::Elementwise && !is_float(graph_.type(node.inputs[0]).dtype) ? 0.5 : 1;
      group.has_anchor |= member.role == Role::Anchor;
      group.reads.erase(node.outputs[0]);
      for (const ValueId input : node.inputs) {
        if (!graph_.value(input).is_literal()) group.reads.insert(input);
      }
    }
    std::vector<Group> groups;
    for (auto open = open_.rbegin(); open != open_.rend(); ++open)
      groups.push_back(group_of(graph_, {open->nodes.rbegin(), open->nodes.rend()}));
    return groups;
  }

 private:
  struct Member {
    Role role = Role::Opaque;
    int group = -1;
    /// Whether each element of the node's output goes straight into the same element of the group's.
    bool is_aligned = false;
  };
  struct Open {
    std::vector<int> nodes;
    std::set<ValueId> reads;
    bool has_anchor = false;
    double size = 0;
  };

  Size size(ValueId value) const { return graph_.type(value).sizes().product(); }

  bool stands_alone(const Node& node, Role role) const {
    if (std::holds_alternative<ops::Resample>(node.op))
      return graph_.type(node.inputs[1]).shape[1] > kMostFusedTaps;
    return role == Role::Opaque || role == Role::Procedure || role == Role::View ||
           (opt_level_ >= 2 && std::holds_alternative<ops::Concat>(node.op));
  }

  /// A quantised convolution widens its input and takes off the zero point as it loads it.
  bool feeds_integer_anchor(const Node& node, int reader) const {
    const ValueId output = node.outputs[0];
    if (graph_.type(output).dtype != DType::Int16) return false;
    const Member& next = members_[reader];
    const auto* binary = std::get_if<ops::Binary>(&node.op);
    const bool loads_once =
        std::holds_alternative<ops::Cast>(node.op)
            ? size_of(graph_.type(node.inputs[0]).dtype) == 1
            : binary != nullptr && binary->kind == ops::BinaryKind::Sub && size(node.inputs[1]) == 1;
    const Node& consumer = graph_.nodes()[reader];
    return loads_once && ((is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul, ops::Pool>(consumer.op) &&
                           consumer.inputs[0] == output) ||
                          (next.role == Role::Elementwise && !next.is_aligned));
  }

  bool join(const Node& node, Member& member, bool follows_anchor) const {
    const ValueId output = node.outputs[0];
    const std::vector<int>& readers = readers_[output];
    if (stands_alone(node, member.role) || readers.empty() || readers.back() < 0) return false;
    const int target = members_[readers[0]].group;
    const Open& group = open_[target];
    // Narrow weights would otherwise be written out as floats.
    const Node& first = graph_.nodes()[readers[0]];
    const bool is_weights = is_any_of<ops::Dequantize>(node.op) && readers.size() == 1 &&
                            (first.inputs[0] == output ? is_any_of<ops::Gather>(first.op)
                                                       : members_[readers[0]].role == Role::Anchor);
    if ((group.size >= kMostNodes && !is_weights) || group.reads.size() + node.inputs.size() > kMostArguments)
      return false;

    bool aligned = true;
    bool inlinable = true;
    for (const int reader : readers) {
      const Member& next = members_[reader];
      const Node& consumer = graph_.nodes()[reader];
      if (next.group != target || stands_alone(consumer, next.role) || enlarges_much(graph_, consumer))
        return false;
      aligned &= next.role == Role::Elementwise && next.is_aligned &&
                 graph_.type(consumer.outputs[0]).sizes() == graph_.type(output).sizes();
      // An anchor reads each input many times, and a broadcast would compute each element many times.
      inlinable &= is_generated_[output]         ? next.role != Role::Anchor
                   : next.role == Role::Movement ? readers.size() == 1 && movements(group) < 3
                                                 : next.role == Role::Elementwise && next.is_aligned &&
                                                       size(consumer.outputs[0]) == size(output);
    }
    // Where two branches meet, each anchor keeps its own bias and activation.
    aligned &= !(follows_anchor && group.has_anchor);
    const bool joins = member.role == Role::Movement || is_generated_[output]
                           ? inlinable || is_weights
                           : aligned || (readers.size() == 1 && feeds_integer_anchor(node, readers[0]));
    if (joins) member = {member.role, target, aligned};
    return joins;
  }

  int64_t movements(const Open& group) const {
    return std::ranges::count_if(group.nodes, [&](int node) {
      return members_[node].role == Role::Movement && !graph_.nodes()[node].inputs.empty();
    });
  }

  const Graph& graph_;
  int opt_level_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_generated_;
  std::vector<Member> members_;
  /// Per node, whether it is an anchor or could be in one's epilogue.
  std::vector<bool> follows_anchor_;
  std::vector<Open> open_;
};

}  // namespace

std::vector<Group> fuse(const Graph& graph, int opt_level) { return Fuser(graph, opt_level).run(); }

Group group_of(const Graph& graph, std::vector<int> nodes) {
  Group group{std::move(nodes)};
  std::set<ValueId> seen;
  for (const int index : group.nodes) {
    const Node& node = graph.nodes()[index];
    for (const ValueId input : node.inputs) {
      if (!graph.value(input).constant && seen.insert(input).second) group.inputs.push_back(input);
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  return group;
}

Graph graph_of(const Graph& graph, const Group& group) {
  Graph result;
  std::map<ValueId, ValueId> mapping;
  for (const ValueId input : group.inputs)
    mapping[input] = result.add_input("input" + std::to_string(result.inputs().size()), graph.type(input));
  std::vector<ValueId> outputs;
  for (const int index : group.nodes) outputs = result.add_copy(graph, graph.nodes()[index], mapping);
  for (const ValueId output : outputs)
    result.add_output("output" + std::to_string(result.outputs().size()), output);
  return result;
}

}  // namespace tilewright::passes
