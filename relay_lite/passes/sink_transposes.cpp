#include <algorithm>
#include <map>

#include "ir/role.hpp"
#include "ops/interpreter.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// A value that is the transpose of one in the result.
struct Turned {
  ValueId source;
  ops::Transpose op;
};

bool is_dense_layer(const Graph& graph, const Node& node) {
  if (!is_any_of<ops::MatMul>(node.op)) return false;
  const Sizes weights = graph.type(node.inputs[1]).sizes();
  return weights.size() <= 2 || Sizes(weights.begin(), weights.end() - 2).product() == 1;
}

/// An operand of elementwise work on a transposed tensor, as it is before that transpose.
ValueId turned_back(Graph& graph, ValueId operand, const ops::Transpose& op,
                    const std::vector<Layer>& layers) {
  Sizes shape = graph.type(operand).sizes();
  if (shape.product() == 1) return operand;
  ops::Transpose inverse = op;
  for (size_t axis = 0; axis < op.permutation.size(); ++axis)
    inverse.permutation[op.permutation[axis]] = static_cast<int64_t>(axis);
  const bool has_all_axes = shape.size() == op.permutation.size();
  shape.insert(shape.begin(), op.permutation.size() - shape.size(), 1);
  if (const std::optional<Tensor> constant = graph.value(operand).constant)
    return graph.add_constant(evaluate(inverse, std::vector{constant->reshaped(shape.fixed())})[0]);
  if (!has_all_axes) operand = graph.add_node(ops::Reshape{shape}, {operand}, layers)[0];
  return graph.add_node(inverse, {operand}, layers)[0];
}

}  // namespace

Graph sink_transposes(const Graph& graph) {
  const std::vector<std::vector<int>> readers = readers_of(graph);
  // What a product's kernel could work out, and nothing but the next node reads.
  std::vector<bool> ends_product(graph.values().size());
  std::map<ValueId, Turned> turned;
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const ir::Role role = ir::role_of(graph, node);
    if (role == ir::Role::Opaque) {
      rewriter.copy(node);
      continue;
    }
    const ValueId output = node.outputs[0];
    const bool is_alone = readers[output].size() == 1, is_elementwise = role == ir::Role::Elementwise;
    const auto source = std::ranges::find_if(node.inputs, [&](ValueId input) {
      return turned.contains(input) && graph.type(input).sizes() == graph.type(output).sizes();
    });
    if (is_elementwise && source != node.inputs.end()) {
      Turned own = turned.at(*source);
      std::vector<ValueId> operands;
      operands.reserve(node.inputs.size());
      for (const ValueId input : node.inputs)
        operands.push_back(input == *source
                               ? own.source
                               : turned_back(rewriter.result, rewriter.mapped(input), own.op, node.layers));
      own.source = rewriter.result.add_node(node.op, operands, node.layers)[0];
      rewriter.replace(output, rewriter.result.add_node(own.op, {own.source}, node.layers)[0]);
      if (is_alone) turned.emplace(output, own);
      continue;
    }
    rewriter.copy(node);
    const bool follows = std::ranges::any_of(node.inputs, [&](ValueId input) { return ends_product[input]; });
    ends_product[output] = is_alone && (is_dense_layer(graph, node) || (is_elementwise && follows));
    if (const auto* transpose = std::get_if<ops::Transpose>(&node.op);
        transpose != nullptr && follows && is_alone)
      turned.emplace(output, Turned{rewriter.mapped(node.inputs[0]), *transpose});
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
