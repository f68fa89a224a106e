#include <fmt/format.h>
#include <algorithm>
#include <map>
#include <set>

#include "ir/narrow_constants.hpp"
#include "ir/role.hpp"
#include "ops/interpreter.hpp"
#include "relay_lite/passes/fusion.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// Every part then starts at a whole vector.
constexpr int64_t kAlignment = 4;

/// A MatMul by a constant matrix, with its bias if it has one.
struct Sibling {
  const Node* product;
  const Node* add = nullptr;
  /// For narrow weights, their integers.
  Tensor weights, bias;
  std::optional<ir::NarrowConstant> narrow;

  int64_t columns() const { return weights.shape().back(); }
  ValueId result() const { return (add != nullptr ? add : product)->outputs[0]; }
};

std::optional<Sibling> sibling_at(const Graph& graph, const std::vector<std::vector<int>>& readers,
                                  const Node& node, bool launches_are_dear) {
  if (!is_any_of<ops::MatMul>(node.op) || ir::role_of(graph, node) != ir::Role::Anchor) return std::nullopt;
  const std::optional<ir::NarrowConstant> narrow = ir::narrow_constant(graph, node.inputs[1]);
  const std::optional<Tensor> weights = narrow ? narrow->stored : graph.value(node.inputs[1]).constant;
  const DType dtype = graph.type(node.inputs[1]).dtype;
  if (!weights || !is_float(dtype) || (narrow && narrow->block(weights->shape().size() - 1) != 1) ||
      readers[node.inputs[1]].size() != 1)
    return std::nullopt;
  const int64_t columns = weights->shape().back();
  if (weights->size() != columns * weights->shape().end()[-2] || columns % kAlignment != 0)
    return std::nullopt;
  Sibling sibling{&node, nullptr, *weights, Tensor::filled({dtype, {columns}}, 0), narrow};

  const std::vector<int>& next = readers[node.outputs[0]];
  if (next.size() == 1 && next[0] >= 0) {
    const Node& add = graph.nodes()[next[0]];
    const auto* binary = std::get_if<ops::Binary>(&add.op);
    if (binary != nullptr && binary->kind == ops::BinaryKind::Add) {
      const std::optional<Tensor>& bias =
          graph.value(add.inputs[add.inputs[0] == node.outputs[0] ? 1 : 0]).constant;
      if (bias && bias->size() == columns && bias->shape().back() == columns &&
          graph.type(add.outputs[0]) == graph.type(node.outputs[0])) {
        sibling.add = &add;
        sibling.bias = bias->reshaped({columns});
      }
    }
  }
  // Elementwise work, a Concat and the caller would each need a kernel to read a part of the whole.
  const bool is_viewed = std::ranges::all_of(readers[sibling.result()], [&](int reader) {
    const ir::Role role = reader < 0 ? ir::Role::Opaque : ir::role_of(graph, graph.nodes()[reader]);
    return role == ir::Role::View || role == ir::Role::Anchor;
  });
  // For one row that kernel shares a launch, or is part of the next product.
  return is_viewed || (launches_are_dear && may_multiply_one_row(graph, node)) ? std::optional(sibling)
                                                                               : std::nullopt;
}

/// Siblings whose weights can lie side by side have the same.
std::string kind_of(const Sibling& sibling) {
  const size_t rank = sibling.weights.shape().size();
  if (!sibling.narrow) return std::to_string(rank);
  const ir::NarrowConstant& narrow = *sibling.narrow;
  return fmt::format("{} {} {} {} {} {}", rank, std::get<ops::MatMul>(sibling.product->op).coarse,
                     to_string(narrow.stored.dtype()), narrow.bits(), narrow.scale.size() / sibling.columns(),
                     narrow.zero.shape().empty() ? narrow.zero.to_integers()[0] : INT32_MAX);
}

/// Joins one tensor of each along the last axis.
ValueId side_by_side(Graph& graph, const std::vector<Sibling>& siblings, const auto& part_of) {
  std::vector<Tensor> parts;
  parts.reserve(siblings.size());
  for (const Sibling& sibling : siblings) parts.push_back(std::invoke(part_of, sibling));
  const int64_t rank = std::ssize(parts[0].shape());
  return graph.add_constant(rank == 0 ? parts[0] : evaluate(ops::Concat{rank - 1}, parts)[0]);
}

void merge(const std::vector<Sibling>& siblings, Rewriter& rewriter) {
  Graph& result = rewriter.result;
  std::vector<Layer> layers, bias_layers;
  for (const Sibling& sibling : siblings) {
    layers.insert(layers.end(), sibling.product->layers.begin(), sibling.product->layers.end());
    if (sibling.add != nullptr)
      bias_layers.insert(bias_layers.end(), sibling.add->layers.begin(), sibling.add->layers.end());
  }
  ValueId weights = side_by_side(result, siblings, &Sibling::weights);
  if (siblings[0].narrow) {
    weights = result.add_node(
        ops::Dequantize{},
        {weights, side_by_side(result, siblings, [](const Sibling& each) { return each.narrow->scale; }),
         side_by_side(result, siblings, [](const Sibling& each) { return each.narrow->zero; })},
        layers)[0];
  }
  ValueId whole = result.add_node(siblings[0].product->op,
                                  {rewriter.mapped(siblings[0].product->inputs[0]), weights}, layers)[0];
  if (std::ranges::any_of(siblings, &Sibling::add)) {
    whole = result.add_node(ops::Binary{ops::BinaryKind::Add},
                            {whole, side_by_side(result, siblings, &Sibling::bias)}, bias_layers)[0];
  }
  const Sizes shape = result.type(whole).sizes();
  ops::Slice part{Sizes(shape.size(), 0), std::vector<int64_t>(shape.size(), 1), shape};
  for (const Sibling& sibling : siblings) {
    part.shape.back() = sibling.columns();
    rewriter.replace(sibling.result(), result.add_node(part, {whole}, sibling.product->layers)[0]);
    part.starts.back() += sibling.columns();
  }
}

}  // namespace

Graph merge_products(const Graph& graph, bool launches_are_dear) {
  const std::vector<std::vector<int>> readers = readers_of(graph);
  std::map<std::pair<ValueId, std::string>, std::vector<Sibling>> families;
  for (const Node& node : graph.nodes()) {
    if (const std::optional<Sibling> sibling = sibling_at(graph, readers, node, launches_are_dear))
      families[{node.inputs[0], kind_of(*sibling)}].push_back(*sibling);
  }
  std::map<const Node*, const std::vector<Sibling>*> by_eldest;
  for (const auto& [key, family] : families) {
    if (family.size() > 1) by_eldest[family[0].product] = &family;
  }
  std::set<const Node*> merged;
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    if (const auto family = by_eldest.find(&node); family != by_eldest.end()) {
      merge(*family->second, rewriter);
      for (const Sibling& sibling : *family->second) merged.insert({sibling.product, sibling.add});
    }
    if (!merged.contains(&node)) rewriter.copy(node);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
