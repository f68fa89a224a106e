#include <algorithm>
#include <cmath>

#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"
#include "relay_lite/passes/roundings.hpp"

namespace tilewright::passes {
namespace {

using ops::BinaryKind;

/// What a run of nodes does to each output channel of a contraction: x * scale + shift.
struct Chain {
  std::vector<double> scale, shift;
  std::vector<int> nodes;
  bool scales = false;
};

/// The channel axis of a float32 contraction with constant weights, or -1.
int channel_axis(const Graph& graph, const Node& node) {
  const bool matmul = std::holds_alternative<ops::MatMul>(node.op);
  if (!matmul && !std::holds_alternative<ops::Conv>(node.op) &&
      !std::holds_alternative<ops::ConvTranspose>(node.op))
    return -1;
  const Value& weights = graph.value(node.inputs[1]);
  if (!weights.constant || weights.type.dtype != DType::Float32 || weights.constant->size() == 0) return -1;
  return matmul ? weights.type.rank() - 1 : 1;
}

/// A finite constant that varies along the channel axis at most, with a value for each channel; or empty.
std::vector<double> per_channel(const Value& value, const Shape& output, int axis) {
  if (!value.constant || value.type.shape.size() > output.size()) return {};
  const int own_axis = axis - static_cast<int>(output.size() - value.type.shape.size());
  const int64_t channels = own_axis < 0 ? 1 : value.type.shape[own_axis];
  if (value.constant->size() != channels || (channels != 1 && channels != output[axis])) return {};
  std::vector<double> values = value.constant->to_doubles();
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) return {};
  values.resize(output[axis], values[0]);
  return values;
}

/// Takes `node` into the chain, if it is an affine function of `x` for each channel.
bool extend(Chain& chain, const Graph& graph, const Node& node, ValueId x, int axis) {
  const auto* binary = std::get_if<ops::Binary>(&node.op);
  if (binary == nullptr) return false;
  const BinaryKind kind = binary->kind;
  const bool first = node.inputs[0] == x;
  const std::vector<double> other =
      per_channel(graph.value(node.inputs[first ? 1 : 0]), graph.type(x).shape, axis);
  const bool shifts = kind == BinaryKind::Add || (first && kind == BinaryKind::Sub);
  const bool scales =
      kind == BinaryKind::Mul || (first && kind == BinaryKind::Div && std::ranges::count(other, 0.0) == 0);
  if (other.empty() || (!shifts && !scales)) return false;
  for (size_t channel = 0; channel < other.size(); ++channel) {
    if (shifts) {
      chain.shift[channel] += kind == BinaryKind::Add ? other[channel] : -other[channel];
    } else {
      const double factor = kind == BinaryKind::Mul ? other[channel] : 1 / other[channel];
      chain.scale[channel] *= factor;
      chain.shift[channel] *= factor;
    }
  }
  chain.scales |= scales;
  return true;
}

Tensor scaled_weights(const Op& op, const Tensor& weights, const std::vector<double>& scale) {
  const Shape& shape = weights.shape();
  // The weights as [group][outer][channel of the group][inner].
  int64_t groups = 1;
  int64_t inner = 1;
  if (const auto* transposed = std::get_if<ops::ConvTranspose>(&op)) {
    groups = transposed->groups;
    inner = weights.size() / shape[0] / shape[1];
  } else if (std::holds_alternative<ops::Conv>(op)) {
    inner = weights.size() / shape[0];
  }
  const int64_t channels = static_cast<int64_t>(scale.size()) / groups;
  const int64_t outer = weights.size() / groups / channels / inner;
  Tensor result = weights.clone();
  float* weight = result.values<float>().data();
  for (int64_t line = 0; line < groups * outer; ++line) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double factor = scale[line / outer * channels + channel];
      for (int64_t index = 0; index < inner; ++index, ++weight)
        *weight = static_cast<float>(*weight * factor);
    }
  }
  return result;
}

}  // namespace

Graph fold_scales(const Graph& graph) {
  const std::vector<std::vector<int>> readers = readers_of(graph);
  const std::vector<Feeds> feeds = find_roundings(graph);
  std::vector<bool> folded(graph.nodes().size(), false);
  Rewriter rewriter(graph);
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    if (folded[index]) continue;
    const Node& node = graph.nodes()[index];
    const int axis = channel_axis(graph, node);
    Chain chain;
    ValueId last = node.outputs[0];
    if (axis >= 0) {
      const int64_t channels = graph.type(last).shape[axis];
      chain = {std::vector<double>(channels, 1), std::vector<double>(channels, 0)};
      while (readers[last].size() == 1 && readers[last][0] >= 0 &&
             extend(chain, graph, graph.nodes()[readers[last][0]], last, axis)) {
        chain.nodes.push_back(readers[last][0]);
        last = graph.nodes()[chain.nodes.back()].outputs[0];
      }
    }
    // Shared weights would be stored once for each scale.
    const bool copies = chain.scales && readers[node.inputs[1]].size() > 1;
    if ((!chain.scales && chain.nodes.size() < 2) || copies || must_stay_exact(graph, node, feeds[last])) {
      rewriter.copy(node);
      continue;
    }

    std::vector<Layer> layers = node.layers;
    for (const int member : chain.nodes) {
      folded[member] = true;
      layers.insert(layers.end(), graph.nodes()[member].layers.begin(), graph.nodes()[member].layers.end());
    }
    Graph& result = rewriter.result;
    const ValueId weights =
        result.add_constant(scaled_weights(node.op, *graph.value(node.inputs[1]).constant, chain.scale));
    ValueId value = result.add_node(node.op, {rewriter.mapped(node.inputs[0]), weights}, layers)[0];
    if (std::ranges::count(chain.shift, 0.0) != chain.shift.size()) {
      Shape shape(graph.type(last).rank(), 1);
      shape[axis] = static_cast<int64_t>(chain.shift.size());
      const ValueId bias = result.add_constant(Tensor::from(shape, chain.shift).cast(DType::Float32));
      value = result.add_node(ops::Binary{BinaryKind::Add}, {value, bias}, layers)[0];
    }
    rewriter.replace(last, value);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
