#include "relay_lite/passes/narrow_weights.hpp"

#include <algorithm>
#include <cstring>

#include "ir/narrow_constants.hpp"
#include "ops/live_sizes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// Below these, floats take little more room than the integers and their scales.
constexpr int64_t kFewestWeights = 128, kFewestWeightsAScale = 4;

/// The position of the input that may be narrow, or -1.
int narrow_input(const Graph& graph, const Node& node) {
  if (is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul>(node.op))
    return node.inputs[0] == node.inputs[1] ? -1 : 1;
  const auto* gather = std::get_if<ops::Gather>(&node.op);
  return gather != nullptr && gather->axis == 0 && graph.type(node.inputs[0]).rank() == 2 ? 0 : -1;
}

bool dequantizes_bytes(const Graph& graph, const Node& node) {
  if (!is_any_of<ops::Dequantize>(node.op) || node.inputs.size() != 3) return false;
  const auto count = [&](size_t input) { return element_count(graph.type(node.inputs[input]).shape); };
  const TensorType &stored = graph.type(node.inputs[0]), &result = graph.type(node.outputs[0]);
  return (stored.dtype == DType::Int8 || stored.dtype == DType::UInt8) && result.dtype != DType::Float64 &&
         stored.shape == result.shape &&
         count(0) >=
             std::max({kFewestWeights, kFewestWeightsAScale * count(1), kFewestWeightsAScale * count(2)});
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

class Exposer {
 public:
  explicit Exposer(const Graph& graph) : graph_(graph), rewriter_(graph), is_known_(graph.values().size()) {
    for (size_t value = 0; value < is_known_.size(); ++value)
      is_known_[value] = graph.values()[value].constant.has_value();
  }

  Graph run() {
    for (const Node& node : graph_.nodes()) {
      const bool is_known = !is_live(node.op) && !is_any_of<ops::If, ops::Loop>(node.op) &&
                            std::ranges::all_of(node.inputs, [&](ValueId input) { return is_known_[input]; });
      for (const ValueId output : node.outputs)
        is_known_[output] = is_known && is_static(graph_.type(output).shape);
      const int position = is_known ? -1 : narrow_input(graph_, node);
      const std::optional<Node> weights = position < 0 ? std::nullopt : dequantizer_of(node.inputs[position]);
      if (!weights) {
        rewriter_.copy(node);
        continue;
      }
      std::vector<ValueId> inputs = rewriter_.mapped(node.inputs);
      inputs[position] = add(weights->op, weights->inputs, node);
      rewriter_.replace(node.outputs[0], add(node.op, inputs, node));
    }
    return rewriter_.finish();
  }

 private:
  ValueId add(const Op& op, const std::vector<ValueId>& inputs, const Node& source) {
    return rewriter_.result.add_node(op, inputs, source.layers)[0];
  }
  Shape shape(ValueId value) const { return rewriter_.result.type(value).shape; }

  /// A Dequantize of values of the result, which gives `value`. Its scale and zero point are scalars or have
  /// one shape.
  std::optional<Node> dequantizer_of(ValueId value) {
    if (!is_known_[value] || graph_.value(value).producer < 0) return std::nullopt;
    const Node& node = graph_.nodes()[graph_.value(value).producer];
    if (dequantizes_bytes(graph_, node)) return aligned(node);
    std::optional<Node> inner =
        is_any_of<ops::Transpose, ops::Reshape>(node.op) ? dequantizer_of(node.inputs[0]) : std::nullopt;
    if (!inner) return std::nullopt;
    const Shape &from = graph_.type(node.inputs[0]).shape, &to = graph_.type(value).shape;
    for (ValueId& operand : inner->inputs) {
      if (shape(operand).empty()) continue;
      if (is_any_of<ops::Transpose>(node.op) || shape(operand) == from) {
        operand = add(node.op, {operand}, node);
        continue;
      }
      if (without_ones(from) != without_ones(to)) return std::nullopt;
      Shape blocks(to.size(), 1);
      for (size_t axis = 0, next = 0; axis < from.size(); ++axis) {
        if (from[axis] == 1) continue;
        while (to[next] == 1) ++next;
        blocks[next++] = shape(operand)[axis];
      }
      operand = add(ops::Reshape{blocks}, {operand}, node);
    }
    return inner;
  }

  Node aligned(const Node& node) {
    Node result{node.op, rewriter_.mapped(node.inputs)};
    ValueId &scale = result.inputs[1], &zero = result.inputs[2];
    Shape blocks(shape(result.inputs[0]).size(), 1);
    for (const Shape& own : {shape(scale), shape(zero)})
      std::transform(own.rbegin(), own.rend(), blocks.rbegin(), blocks.rbegin(),
                     [](int64_t a, int64_t b) { return std::max(a, b); });
    if (!shape(zero).empty() && shape(zero) != blocks) zero = add(ops::Broadcast{blocks}, {zero}, node);
    if (!(shape(scale).empty() && shape(zero).empty()) && shape(scale) != blocks)
      scale = add(ops::Broadcast{blocks}, {scale}, node);
    return result;
  }

  const Graph& graph_;
  Rewriter rewriter_;
  std::vector<bool> is_known_;
};

/// The elements of a constant, or the integers of a narrow one.
std::optional<Tensor> stored_elements(const Graph& graph, ValueId value) {
  const std::optional<ir::NarrowConstant> narrow = ir::narrow_constant(graph, value);
  return narrow ? narrow->stored : graph.value(value).constant;
}

/// A sample decides. It only chooses a layout: the pool of constants compares all that it joins.
bool looks_transposed(const Tensor& table, const Tensor& weights) {
  constexpr int64_t kSamples = 64;
  const int64_t rows = table.shape()[0], depth = table.shape()[1], width = size_of(table.dtype());
  if (weights.dtype() != table.dtype() || weights.size() != table.size() || weights.shape().back() != rows)
    return false;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t row = sample * rows / kSamples, k = sample * 7 % depth;
    if (std::memcmp(&table.bytes()[(row * depth + k) * width], &weights.bytes()[(k * rows + row) * width],
                    width) != 0)
      return false;
  }
  return true;
}

}  // namespace

Graph expose_narrow_weights(const Graph& graph) {
  const auto dequantizes = [](const Node& node) { return is_any_of<ops::Dequantize>(node.op); };
  return std::ranges::any_of(graph.nodes(), dequantizes) ? Exposer(graph).run() : graph;
}

bool stays_narrow(const Graph& graph, const Node& node, const std::vector<int>& readers) {
  if (!dequantizes_bytes(graph, node) || readers.size() != 1 || readers[0] < 0) return false;
  const Node& reader = graph.nodes()[readers[0]];
  const int position = narrow_input(graph, reader);
  return position >= 0 && reader.inputs[position] == node.outputs[0] &&
         !graph.value(reader.inputs[1 - position]).constant;
}

std::vector<std::pair<const Node*, const Node*>> tied_tables(const Graph& graph) {
  std::vector<std::pair<const Node*, const Node*>> pairs;
  for (const Node& gather : graph.nodes()) {
    const std::optional<Tensor> table =
        narrow_input(graph, gather) == 0 ? stored_elements(graph, gather.inputs[0]) : std::nullopt;
    if (!table || table->size() < kFewestWeights) continue;
    for (const Node& product : graph.nodes()) {
      const std::optional<Tensor> weights =
          is_any_of<ops::MatMul>(product.op) ? stored_elements(graph, product.inputs[1]) : std::nullopt;
      if (weights && looks_transposed(*table, *weights)) pairs.emplace_back(&gather, &product);
    }
  }
  return pairs;
}

}  // namespace tilewright::passes
