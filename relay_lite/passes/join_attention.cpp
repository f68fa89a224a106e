#include <algorithm>

#include "ir/attention.hpp"
#include "ir/role.hpp"
#include "relay_lite/passes/joiner.hpp"

namespace tilewright::passes {
namespace {

using Members = Joiner::Members;

/// The most groups between two anchors, or before an operand.
constexpr int kLongestWay = 6;

const Node& first_node(const Joiner& joiner, int index) {
  return joiner.graph().nodes()[joiner.group(index).nodes[0]];
}

bool is_view(const Joiner& joiner, int index) {
  return ir::role_of(joiner.graph(), first_node(joiner, index)) == ir::Role::View;
}

/// Adds the groups on the way back from a value to an anchor of this kind, and returns that anchor.
template <typename Primitive>
const Node* trace(const Joiner& joiner, ValueId value, Members& members, int steps = kLongestWay) {
  const std::optional<int> feeder = joiner.feeder(value, members);
  if (!feeder || steps == 0) return nullptr;
  members.insert(*feeder);
  const Node* anchor = joiner.anchor(*feeder);
  if (anchor != nullptr && is_any_of<Primitive>(anchor->op)) return anchor;
  if (joiner.is_elementwise(*feeder) || is_any_of<ops::Reshape>(first_node(joiner, *feeder).op)) {
    for (const ValueId input : joiner.group(*feeder).inputs) {
      if (const Node* found = trace<Primitive>(joiner, input, members, steps - 1)) return found;
    }
  }
  members.erase(*feeder);
  return nullptr;
}

/// Adds what would cost an operand a kernel of its own: a scale or a cast, or the Reshape of a Broadcast by
/// which grouped heads are repeated. The views on the way there come too.
void add_operand(const Joiner& joiner, ValueId value, Members& members) {
  const Graph& graph = joiner.graph();
  Members tried = members;
  for (int step = 0; step < kLongestWay; ++step) {
    const std::optional<int> feeder = joiner.feeder(value, tried);
    if (!feeder || joiner.group(*feeder).inputs.size() != 1) return;
    const Group& group = joiner.group(*feeder);
    const int source = graph.value(group.inputs[0]).producer;
    const bool scales =
        joiner.is_elementwise(*feeder) && group.nodes.size() <= 2 &&
        joiner.has_only(*feeder, [](const Node& node) { return is_any_of<ops::Binary, ops::Cast>(node.op); });
    if (!scales && !is_view(joiner, *feeder)) return;
    tried.insert(*feeder);
    const bool repeats = is_any_of<ops::Reshape>(first_node(joiner, *feeder).op) && source >= 0 &&
                         is_any_of<ops::Broadcast>(graph.nodes()[source].op);
    if (scales || repeats) members = tried;
    value = group.inputs[0];
  }
}

/// Adds the elementwise groups that make a mask for this attention alone, as that may be as large as the
/// scores.
void add_mask(const Joiner& joiner, ValueId value, Members& members) {
  const std::optional<int> feeder = joiner.feeder(value, members);
  const Shape& shape = joiner.graph().type(value).shape;
  if (!feeder || !joiner.is_elementwise(*feeder) || shape.size() < 2 || shape.back() == 1 ||
      shape.end()[-2] == 1)
    return;
  members.insert(*feeder);
  for (const ValueId input : joiner.group(*feeder).inputs) add_mask(joiner, input, members);
}

}  // namespace

std::vector<Group> join_attention(const Graph& graph, std::vector<Group> groups) {
  Joiner joiner(graph, std::move(groups));
  const auto attends = [&](const Members& members) {
    return joiner.fits(members) && ir::find_attention(graph_of(graph, joiner.united(members)));
  };
  return joiner.run([&](int last) -> Members {
    const Node* output = joiner.anchor(last);
    if (output == nullptr || !is_any_of<ops::MatMul>(output->op)) return {};
    Members core = {last};
    const Node* softmax = trace<ops::Softmax>(joiner, output->inputs[0], core);
    const Node* scores = softmax == nullptr ? nullptr : trace<ops::MatMul>(joiner, softmax->inputs[0], core);
    if (scores == nullptr || !attends(core)) return {};
    Members members = core;
    for (const ValueId operand : {scores->inputs[0], scores->inputs[1], output->inputs[1]})
      add_operand(joiner, operand, members);
    for (const int index : core) {
      if (index == last) continue;
      for (const int node : joiner.group(index).nodes) {
        if (&graph.nodes()[node] == scores) continue;
        for (const ValueId input : graph.nodes()[node].inputs) add_mask(joiner, input, members);
      }
    }
    return attends(members) ? members : core;
  });
}

}  // namespace tilewright::passes
