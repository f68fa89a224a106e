#include <algorithm>
#include <map>

#include "ir/role.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// Whether the node's result has its input's elements in their order.
bool only_reshapes(const Graph& graph, const Node& node) {
  if (ir::role_of(graph, node) != ir::Role::View) return false;
  const auto* transpose = std::get_if<ops::Transpose>(&node.op);
  if (transpose == nullptr) return is_any_of<ops::Reshape>(node.op);
  std::vector<int64_t> moved = transpose->permutation;
  std::erase_if(moved, [&](int64_t axis) { return graph.type(node.inputs[0]).shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

class Sinker {
 public:
  explicit Sinker(const Graph& graph) : graph_(graph), readers_(readers_of(graph)), rewriter_(graph) {}

  Graph run() {
    for (const Node& node : graph_.nodes()) {
      const ValueId output = node.outputs.empty() ? -1 : node.outputs[0];
      const auto source =
          std::ranges::find_if(node.inputs, [&](ValueId input) { return unshaped_.contains(input); });
      if (source != node.inputs.end() && ir::role_of(graph_, node) == ir::Role::Elementwise) {
        follow(output, sink(node, rewriter_.result.type(unshaped_[*source]).sizes()));
        continue;
      }
      rewriter_.copy(node);
      if (source != node.inputs.end()) follow(output, unshaped_[*source]);
      if (is_any_of<ops::MatMul>(node.op) && ir::role_of(graph_, node) == ir::Role::Anchor)
        follow(output, rewriter_.mapped(output));
    }
    return rewriter_.finish();
  }

 private:
  /// Goes on from a value if all its readers can take it in the product's shape.
  void follow(ValueId value, ValueId unshaped) {
    const Sizes shape = graph_.type(value).sizes(), flat = rewriter_.result.type(unshaped).sizes();
    const auto fits = [&](ValueId operand) {
      const Sizes own = graph_.type(operand).sizes();
      const int producer = graph_.value(operand).producer;
      // It could not be reshaped without a copy.
      if (producer >= 0 && is_any_of<ops::Broadcast>(graph_.nodes()[producer].op)) return false;
      return own == shape || own.product() == 1 || (own.product() == own.back() && own.back() == flat.back());
    };
    const auto takes = [&](int reader) {
      if (reader < 0) return false;
      const Node& node = graph_.nodes()[reader];
      if (only_reshapes(graph_, node)) return readers_[value].size() == 1;
      return ir::role_of(graph_, node) == ir::Role::Elementwise &&
             graph_.type(node.outputs[0]).sizes() == shape && std::ranges::all_of(node.inputs, fits);
    };
    if (!shape.empty() && shape.back() == flat.back() && shape.product() == flat.product() &&
        std::ranges::all_of(readers_[value], takes))
      unshaped_[value] = unshaped;
  }

  ValueId reshaped(ValueId value, const Sizes& shape, const Node& node) {
    Graph& result = rewriter_.result;
    if (result.type(value).sizes() == shape) return value;
    if (const std::optional<Tensor> constant = result.value(value).constant)
      return result.add_constant(constant->reshaped(shape.fixed()));
    return result.add_node(ops::Reshape{shape}, {value}, node.layers)[0];
  }

  /// Adds the node in the shape `flat`, and returns its result in that shape.
  ValueId sink(const Node& node, const Sizes& flat) {
    const Sizes shape = graph_.type(node.outputs[0]).sizes();
    std::vector<ValueId> operands;
    for (const ValueId input : node.inputs) {
      const Sizes own = graph_.type(input).sizes();
      const ValueId operand = unshaped_.contains(input) ? unshaped_[input] : rewriter_.mapped(input);
      operands.push_back(own == shape                ? reshaped(operand, flat, node)
                         : own.size() <= flat.size() ? operand
                                                     : reshaped(operand, {own.back()}, node));
    }
    const ValueId result = rewriter_.result.add_node(node.op, operands, node.layers)[0];
    rewriter_.replace(node.outputs[0], reshaped(result, shape, node));
    return result;
  }

  const Graph& graph_;
  std::vector<std::vector<int>> readers_;
  Rewriter rewriter_;
  /// For values that follow from a product, what holds their elements in the product's shape.
  std::map<ValueId, ValueId> unshaped_;
};

}  // namespace

Graph sink_reshapes(const Graph& graph) { return Sinker(graph).run(); }

}  // namespace tilewright::passes
