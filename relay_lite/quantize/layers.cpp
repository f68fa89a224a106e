#include "relay_lite/quantize/layers.hpp"

#include <array>
#include <set>

#include "core/metrics.hpp"
#include "ir/narrow_constants.hpp"
#include "relay_lite/passes/folding.hpp"
#include "relay_lite/passes/narrow_weights.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/roundings.hpp"

namespace tilewright::quantize {
namespace {

/// Fewer weights would save nothing worth their error. A table may well hold positions or a mask.
constexpr int64_t kFewestWeights = 128, kSmallestTable = 4096, kShortestRow = 16;

/// The first that divides the depth, or 0.
int64_t block_for(int64_t depth) {
  constexpr std::array kLengths = {32, 24, 40, 16, 48, 56, 20, 28, 18, 25};
  const auto* found = std::ranges::find_if(kLengths, [&](int length) { return depth % length == 0; });
  return found == kLengths.end() ? 0 : *found;
}

std::optional<Candidate> candidate_at(const Graph& graph, const Node& node, Mode mode, bool is_tied) {
  const auto* gather = std::get_if<ops::Gather>(&node.op);
  const auto* transposed = std::get_if<ops::ConvTranspose>(&node.op);
  const bool is_product = is_any_of<ops::MatMul>(node.op);
  if (!(gather != nullptr && gather->axis == 0) && !(transposed != nullptr && transposed->groups == 1) &&
      !is_product && !is_any_of<ops::Conv>(node.op))
    return std::nullopt;
  Candidate layer{.input = gather != nullptr ? 0 : 1,
                  .has_activations = mode == Mode::Int8 && gather == nullptr && !is_tied};
  const std::optional<Tensor>& weights = graph.value(node.inputs[layer.input]).constant;
  if (!weights || !is_float(weights->dtype()) || weights->dtype() == DType::Float64 ||
      weights->size() < kFewestWeights || !is_finite(*weights))
    return std::nullopt;
  const Shape& shape = weights->shape();
  if (gather != nullptr && (shape.size() != 2 || weights->size() < kSmallestTable || shape[1] < kShortestRow))
    return std::nullopt;

  layer.weight_bytes = weights->type().bytes();
  const size_t depth = is_product ? shape.size() - 2 : transposed != nullptr ? 0 : 1;
  // A tied table gives the logits, which 4 bits would cost most.
  layer.bits = mode >= Mode::W4 && !is_tied && block_for(shape[depth]) > 0 ? 4 : 8;
  const bool has_blocks = layer.bits == 4 || (!layer.has_activations && (is_product || gather != nullptr) &&
                                              block_for(shape[depth]) >= 24);
  layer.block = is_product || has_blocks ? Shape(shape.size(), 1) : shape;
  layer.block[depth] = has_blocks ? block_for(shape[depth]) : shape[depth];
  if (!is_product) layer.block[1 - depth] = 1;
  return layer;
}

}  // namespace

Graph prepared(const Graph& graph) {
  Graph result = graph;
  for (const auto pass : {passes::drop_identities, passes::fold_constants, passes::fold_padding,
                          passes::fold_scales, passes::inline_loop_constants})
    result = pass(result);
  result.origin = graph.origin;
  result.states = graph.states;
  result.other_entries.clear();
  for (const Graph& entry : graph.other_entries) result.other_entries.push_back(prepared(entry));
  return result;
}

std::map<int, Candidate> candidates_of(const Graph& graph, Mode mode) {
  // Both users of a tied table go by the lookup's name.
  std::map<const Node*, const Node*> lookup_of;
  for (const auto& [lookup, product] : passes::tied_tables(graph))
    lookup_of.insert({{lookup, lookup}, {product, lookup}});
  std::map<int, Candidate> layers;
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    const Node& node = graph.nodes()[index];
    std::optional<Candidate> layer = candidate_at(graph, node, mode, lookup_of.contains(&node));
    if (const auto* loop = std::get_if<ops::Loop>(&node.op);
        loop != nullptr && loop->is_planned() && loop->is_counted()) {
      int64_t bytes = 0;
      for (const auto& [position, inner] : candidates_of(prepared(*loop->body), mode))
        bytes += inner.weight_bytes;
      if (bytes > 0) layer = Candidate{.weight_bytes = bytes};
    }
    if (!layer) continue;
    const Node& named = lookup_of.contains(&node) ? *lookup_of[&node] : node;
    const bool has_name = !named.layers.empty() && !named.layers[0].name.empty();
    layer->name = has_name ? named.layers[0].name
                           : op_name(named.op) + "_" + std::to_string(&named - graph.nodes().data());
    layers[index] = *layer;
  }
  return layers;
}

int64_t constant_bytes(const Graph& graph) {
  std::map<ValueId, int64_t> bits;
  for (const Node& node : graph.nodes()) {
    if (const auto narrow = ir::narrow_constant(graph, node.outputs[0]))
      bits.insert({{node.inputs[0], narrow->bits()}, {node.inputs[1], 8 * size_of(narrow->scale_dtype())}});
  }
  for (const auto& [lookup, product] : passes::tied_tables(graph)) {
    const int producer = graph.value(lookup->inputs[0]).producer;
    for (const ValueId value : producer < 0 ? std::vector{lookup->inputs[0]} : graph.nodes()[producer].inputs)
      bits[value] = 0;
  }
  int64_t total = 0;
  std::set<const std::byte*> seen;
  for (ValueId value = 0; value < std::ssize(graph.values()); ++value) {
    const std::optional<Tensor>& constant = graph.value(value).constant;
    if (constant && seen.insert(constant->bytes().data()).second)
      total += constant->size() *
               (bits.contains(value) ? bits[value] : 8 * size_of(ir::narrowest_dtype(*constant))) / 8;
  }
  for (const Node& node : graph.nodes()) {
    if (const auto* loop = std::get_if<ops::Loop>(&node.op)) total += constant_bytes(*loop->body);
  }
  return total;
}

}  // namespace tilewright::quantize
