#include "ir/role.hpp"

#include <algorithm>

namespace tilewright::ir {

Role role_of(const Graph& graph, const Node& node) {
  const auto has_elements = [&](ValueId value) {
    const Shape& shape = graph.type(value).shape;
    return is_static(shape) && element_count(shape) > 0;
  };
  if (!std::ranges::all_of(node.inputs, has_elements) || !std::ranges::all_of(node.outputs, has_elements)) {
    return Role::Opaque;
  }
  const Op& op = node.op;
  if (is_any_of<ops::Unary, ops::Binary, ops::Select, ops::Cast>(op)) return Role::Elementwise;
  if (const auto* slice = std::get_if<ops::Slice>(&op)) {
    const bool forwards = std::ranges::all_of(slice->steps, [](int64_t step) { return step > 0; });
    return forwards ? Role::View : Role::Movement;
  }
  if (is_any_of<ops::Transpose, ops::Reshape, ops::Broadcast>(op)) return Role::View;
  if (is_any_of<ops::Resample, ops::Pad, ops::Concat, ops::Gather, ops::GatherElements, ops::GatherND>(op)) {
    return Role::Movement;
  }
  if (const auto* conv = std::get_if<ops::Conv>(&op)) {
    const bool depthwise = conv->groups > 1 && graph.type(node.inputs[1]).shape[1] == 1;
    return depthwise ? Role::Window : Role::Contraction;
  }
  if (is_any_of<ops::ConvTranspose, ops::MatMul>(op)) return Role::Contraction;
  if (is_any_of<ops::Custom>(op)) return Role::Custom;
  if (is_any_of<ops::Pool>(op)) return Role::Window;
  if (is_any_of<ops::Reduce, ops::ArgReduce, ops::Softmax, ops::Normalize>(op)) return Role::Rows;
  return Role::Opaque;
}

const Node* find_anchor(const Graph& graph) {
  const Node* last = nullptr;
  for (const Node& node : graph.nodes()) {
    if (is_anchor(role_of(graph, node))) last = &node;
  }
  return last;
}

}  // namespace tilewright::ir
