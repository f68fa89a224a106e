#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"
#include "relay_lite/passes/roundings.hpp"

namespace tilewright::passes {

bool enlarges_much(const Graph& graph, const Node& node) {
  constexpr int64_t kMuch = 4;
  const auto* resample = std::get_if<ops::Resample>(&node.op);
  if (resample == nullptr) return false;
  const Size from = graph.type(node.inputs[0]).size(resample->axis),
             to = graph.type(node.outputs[0]).size(resample->axis);
  return from.is_known() && to.is_known() && to.most() >= kMuch * from.most();
}

Graph order_resamples(const Graph& graph) {
  const std::vector<std::vector<int>> readers = readers_of(graph);
  const std::vector<Feeds> feeds = find_roundings(graph);
  const auto axis_of = [](const Node& node) { return std::get<ops::Resample>(node.op).axis; };
  Rewriter rewriter(graph);
  // Applies a node to another operand.
  const auto apply = [&](const Node& node, ValueId operand) {
    return rewriter.result.add_node(
        node.op, {operand, rewriter.mapped(node.inputs[1]), rewriter.mapped(node.inputs[2])}, node.layers)[0];
  };
  for (const Node& node : graph.nodes()) {
    const int producer = enlarges_much(graph, node) ? graph.value(node.inputs[0]).producer : -1;
    const Node* first = producer < 0 ? nullptr : &graph.nodes()[producer];
    if (first != nullptr && enlarges_much(graph, *first) && axis_of(*first) < axis_of(node) &&
        readers[node.inputs[0]].size() == 1 && feeds[node.outputs[0]] != Feeds::Threshold) {
      rewriter.replace(node.outputs[0], apply(*first, apply(node, rewriter.mapped(first->inputs[0]))));
    } else {
      rewriter.copy(node);
    }
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
