#include <cmath>
#include <map>

#include "ir/role.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"
#include "relay_lite/passes/roundings.hpp"

namespace tilewright::passes {
namespace {

/// The lhs then neither overflows nor comes much nearer to half's smallest numbers.
constexpr double kSmallestMovedFactor = 1.0 / 16;

/// A float32 tensor times one number.
struct Scaling {
  const Node* node;
  ValueId tensor;
  double factor;
};

/// What makes an operand and nothing else, perhaps through views.
std::optional<Scaling> scaling_of(const Graph& graph, const std::vector<std::vector<int>>& readers,
                                  ValueId value) {
  if (graph.value(value).producer < 0 || readers[value].size() != 1 ||
      graph.type(value).dtype != DType::Float32)
    return std::nullopt;
  const Node& node = graph.nodes()[graph.value(value).producer];
  if (ir::role_of(graph, node) == ir::Role::View) return scaling_of(graph, readers, node.inputs[0]);
  const auto* binary = std::get_if<ops::Binary>(&node.op);
  if (binary == nullptr || binary->kind != ops::BinaryKind::Mul) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const std::optional<Tensor>& factor = graph.value(node.inputs[side]).constant;
    const ValueId tensor = node.inputs[1 - side];
    if (factor && factor->size() == 1 && graph.type(tensor) == graph.type(value))
      return Scaling{&node, tensor, factor->to_doubles()[0]};
  }
  return std::nullopt;
}

}  // namespace

Graph gather_factors(const Graph& graph) {
  const std::vector<std::vector<int>> readers = readers_of(graph);
  const std::vector<Feeds> feeds = find_roundings(graph);
  // By either of the two nodes: the lhs's scaling and the rhs's.
  std::map<const Node*, std::pair<Scaling, Scaling>> pairs;
  for (const Node& node : graph.nodes()) {
    if (!is_any_of<ops::MatMul>(node.op) || feeds[node.outputs[0]] != Feeds::Nothing) continue;
    const std::optional<Scaling> lhs = scaling_of(graph, readers, node.inputs[0]),
                                 rhs = scaling_of(graph, readers, node.inputs[1]);
    if (!lhs || !rhs || lhs->node == rhs->node) continue;
    if (std::abs(rhs->factor) >= kSmallestMovedFactor && std::abs(rhs->factor) <= 1)
      pairs[lhs->node] = pairs[rhs->node] = {*lhs, *rhs};
  }
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const auto found = pairs.find(&node);
    if (found == pairs.end()) {
      rewriter.copy(node);
      continue;
    }
    const auto& [lhs, rhs] = found->second;
    if (&node == rhs.node) {
      rewriter.replace(node.outputs[0], rewriter.mapped(rhs.tensor));
      continue;
    }
    std::vector<Layer> layers = node.layers;
    layers.insert(layers.end(), rhs.node->layers.begin(), rhs.node->layers.end());
    Graph& result = rewriter.result;
    const ValueId factor = result.add_constant(Tensor::filled({DType::Float32, {}}, lhs.factor * rhs.factor));
    rewriter.replace(node.outputs[0],
                     result.add_node(node.op, {rewriter.mapped(lhs.tensor), factor}, layers)[0]);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
