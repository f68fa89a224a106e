#include <algorithm>
#include <cmath>

#include "ir/role.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"
#include "relay_lite/passes/roundings.hpp"

namespace tilewright::passes {
namespace {

bool is_approximated(const Node& node) {
  using enum ops::UnaryKind;
  return is_any_of<ops::Softmax>(node.op) || ir::is_kind<ops::Unary>(node, Erf, Tanh, Sigmoid);
}

/// For each value, whether only such functions read it, perhaps after a mask or a view.
std::vector<bool> find_approximated(const Graph& graph) {
  const std::vector<std::vector<int>> readers = readers_of(graph);
  std::vector<bool> marks(graph.values().size());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    marks[node->outputs[0]] = std::ranges::all_of(readers[node->outputs[0]], [&](int index) {
      if (index < 0) return false;
      const Node& reader = graph.nodes()[index];
      const bool passes_on = ir::is_kind<ops::Binary>(reader, ops::BinaryKind::Add) ||
                             is_any_of<ops::Select>(reader.op) ||
                             ir::role_of(graph, reader) == ir::Role::View;
      return passes_on ? marks[reader.outputs[0]] : is_approximated(reader);
    });
  }
  return marks;
}

}  // namespace

Graph invert_divisors(const Graph& graph) {
  const std::vector<bool> is_lost = find_approximated(graph);
  const std::vector<Feeds> feeds = find_roundings(graph);
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const ValueId output = node.outputs[0];
    const bool may_invert = ir::is_kind<ops::Binary>(node, ops::BinaryKind::Div) && is_lost[output] &&
                            feeds[output] == Feeds::Nothing && graph.type(output).dtype == DType::Float32 &&
                            graph.value(node.inputs[1]).is_literal();
    const double inverse = may_invert ? 1 / graph.value(node.inputs[1]).constant.value().to_doubles()[0] : 0;
    if (!std::isnormal(static_cast<float>(inverse))) {
      rewriter.copy(node);
      continue;
    }
    const ValueId factor = rewriter.result.add_constant(Tensor::filled(graph.type(node.inputs[1]), inverse));
    rewriter.replace(output,
                     rewriter.result.add_node(ops::Binary{ops::BinaryKind::Mul},
                                              {rewriter.mapped(node.inputs[0]), factor}, node.layers)[0]);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
