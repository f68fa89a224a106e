#include "relay_lite/passes/indexed_extents.hpp"

namespace tilewright::passes {
namespace {

/// Whether every element of the node's inputs comes out, as the same index.
bool keeps_indices(const Op& op) {
  if (const auto* cast = std::get_if<ops::Cast>(&op))
    return cast->to == DType::Int32 || cast->to == DType::Int64;
  return std::holds_alternative<ops::Reshape>(op) || std::holds_alternative<ops::Transpose>(op) ||
         std::holds_alternative<ops::Broadcast>(op) || std::holds_alternative<ops::Concat>(op);
}

/// The axis of its data that a node's second input indexes, if it is a single one.
std::optional<int64_t> indexed_axis(const Graph& graph, const Node& node) {
  if (const auto* gather = std::get_if<ops::Gather>(&node.op)) return gather->axis;
  if (const auto* gather = std::get_if<ops::GatherElements>(&node.op)) return gather->axis;
  const auto* gather = std::get_if<ops::GatherND>(&node.op);
  if (gather != nullptr && graph.type(node.inputs[1]).shape.back() == 1) return gather->batch_axes;
  return std::nullopt;
}

}  // namespace

std::vector<int64_t> indexed_extents(const Graph& graph) {
  std::vector<int64_t> extents(graph.values().size());
  const auto narrow = [&](ValueId value, int64_t extent) {
    if (extent > 0 && (extents[value] == 0 || extent < extents[value])) extents[value] = extent;
  };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (const std::optional<int64_t> axis = indexed_axis(graph, *node))
      narrow(node->inputs[1], graph.type(node->inputs[0]).shape[*axis]);
    if (!keeps_indices(node->op)) continue;
    for (const ValueId input : node->inputs) narrow(input, extents[node->outputs[0]]);
  }
  std::vector<int64_t> by_input;
  by_input.reserve(graph.inputs().size());
  for (const Port& input : graph.inputs()) by_input.push_back(extents[input.value]);
  return by_input;
}

}  // namespace tilewright::passes
