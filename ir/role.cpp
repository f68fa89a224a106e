#include "ir/role.hpp"
#include "ir/narrow_constants.hpp"

#include <algorithm>

namespace tilewright::ir {

namespace {

/// An Extents with more is too long a chain of selects.
constexpr size_t kMostExtents = 32;

/// Whether whatever kernels need to be fixed is so.
bool has_kernel_sizes(const Graph& graph, const Node& node) {
  const auto has_elements = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    return type.is_bounded() && element_count(type.largest().shape) > 0;
  };
  if (!std::ranges::all_of(node.inputs, has_elements) || !std::ranges::all_of(node.outputs, has_elements))
    return false;
  if (const auto* extents = std::get_if<ops::Extents>(&node.op)) {
    return extents->values.size() <= kMostExtents &&
           std::ranges::all_of(extents->values, [](const Size& size) {
             return size.is_fixed() || (size.least() >= INT32_MIN && size.most() <= INT32_MAX);
           });
  }
  const auto* transposed = std::get_if<ops::ConvTranspose>(&node.op);
  if (transposed != nullptr && !transposed->sliding.pads_begin.is_fixed()) return false;
  if (is_any_of<ops::Conv, ops::ConvTranspose>(node.op)) return is_static(graph.type(node.inputs[1]).shape);
  if (is_any_of<ops::Resample, ops::GatherND, ops::ScatterND>(node.op))
    return graph.type(node.inputs[1]).shape.back() != kDynamic;
  return !is_any_of<ops::TopK>(node.op) || (node.inputs.size() == 1 && node.outputs.size() == 1);
}

}  // namespace

Role role_of(const Graph& graph, const Node& node) {
  if (!has_kernel_sizes(graph, node)) return Role::Opaque;
  const Op& op = node.op;
  if (is_any_of<ops::ScatterElements, ops::ScatterND, ops::Cumulate, ops::TopK>(op)) return Role::Procedure;
  if (is_any_of<ops::Unary, ops::Binary, ops::Select, ops::Cast>(op)) return Role::Elementwise;
  if (const auto* slice = std::get_if<ops::Slice>(&op)) {
    const bool forwards = std::ranges::all_of(slice->steps, [](int64_t step) { return step > 0; });
    return forwards ? Role::View : Role::Movement;
  }
  if (is_any_of<ops::Transpose, ops::Reshape, ops::Broadcast>(op)) return Role::View;
  if (is_any_of<ops::Resample, ops::Pad, ops::Concat, ops::Gather, ops::GatherElements, ops::GatherND,
                ops::Extents, ops::Positions>(op)) {
    return Role::Movement;
  }
  if (is_any_of<ops::Dequantize>(op) && narrow_constant(graph, node.outputs[0])) return Role::Movement;
  const bool anchors = is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul, ops::Pool, ops::Reduce,
                                 ops::ArgReduce, ops::Softmax, ops::Normalize, ops::Custom>(op);
  return anchors ? Role::Anchor : Role::Opaque;
}

bool regroups_rows(const Graph& graph, const Node& node) {
  if (!is_any_of<ops::Reshape>(node.op) || role_of(graph, node) != Role::View) return false;
  const Sizes from = graph.type(node.inputs[0]).sizes(), to = graph.type(node.outputs[0]).sizes();
  return !from.empty() && !to.empty() && from.back() == to.back();
}

const Node* find_anchor(const Graph& graph) {
  const Node* last = nullptr;
  for (const Node& node : graph.nodes()) {
    if (role_of(graph, node) == Role::Anchor) last = &node;
  }
  return last;
}

}  // namespace tilewright::ir
