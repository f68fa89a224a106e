#include "accuracy/inputs.hpp"

#include <algorithm>
#include <limits>
#include <random>

namespace tilewright {
namespace {

constexpr int64_t kNoBound = std::numeric_limits<int64_t>::max();
constexpr int64_t kPlainIntegers = 10;

/// How many values a node's second input may take, if it holds indices.
int64_t index_bound(const Graph& graph, const Node& node) {
  if (node.inputs.size() < 2) return kNoBound;
  const Shape& data = graph.type(node.inputs[0]).shape;
  const auto least_extent = [&](int64_t first) {
    const int64_t count = graph.type(node.inputs[1]).shape.back();
    return count > 0 ? *std::min_element(data.begin() + first, data.begin() + first + count) : kNoBound;
  };
  if (const auto* op = std::get_if<ops::Gather>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::GatherElements>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::ScatterElements>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::Resample>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::GatherND>(&node.op)) return least_extent(op->batch_axes);
  if (std::holds_alternative<ops::ScatterND>(node.op)) return least_extent(0);
  return kNoBound;
}

/// For each value, the extent of the shortest axis that it indexes. After arithmetic nothing is known of an
/// index, and its sources get a bound of 1: zero is the likeliest value to be valid.
std::vector<int64_t> index_bounds(const Graph& graph) {
  std::vector<int64_t> bounds(graph.values().size(), kNoBound);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    int64_t inherited = kNoBound;
    for (const ValueId output : node->outputs) inherited = std::min(inherited, bounds[output]);
    if (inherited != kNoBound && std::holds_alternative<ops::Binary>(node->op)) inherited = 1;
    for (const ValueId input : node->inputs) {
      if (!is_float(graph.type(input).dtype)) bounds[input] = std::min(bounds[input], inherited);
    }
    if (const int64_t bound = index_bound(graph, *node); bound != kNoBound)
      bounds[node->inputs[1]] = std::min(bounds[node->inputs[1]], std::max<int64_t>(bound, 1));
  }
  return bounds;
}

// The standard's distributions differ between libraries, so the generator's bits are used as they come.
Tensor draw(const TensorType& type, int64_t bound, std::mt19937_64& random) {
  if (is_float(type.dtype)) {
    Tensor tensor({DType::Float32, type.shape});
    for (float& value : tensor.values<float>()) value = static_cast<float>(random() >> 40U) * 0x1p-23F - 1;
    return tensor.cast(type.dtype);
  }
  const int64_t all = type.dtype == DType::Bool ? 2 : size_of(type.dtype) == 1 ? 256 : kPlainIntegers;
  Tensor tensor({DType::Int64, type.shape});
  for (int64_t& value : tensor.values<int64_t>())
    value = static_cast<int64_t>(random() % (bound == kNoBound ? all : bound));
  return tensor.cast(type.dtype);
}

}  // namespace

TensorMap seeded_inputs(const Graph& graph, uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::vector<int64_t> bounds = index_bounds(graph);
  TensorMap inputs;
  for (const Port& port : graph.inputs())
    inputs[port.name] = port.fixed ? *port.fixed : draw(graph.type(port.value), bounds[port.value], random);
  return inputs;
}

TensorMap seeded_inputs(const Package& package, uint64_t seed) {
  std::mt19937_64 random(seed);
  TensorMap inputs;
  for (const NamedView& port : package.inputs) {
    const TensorType& type = port.view.type;
    inputs[port.name] =
        port.fixed ? *port.fixed : draw(type, size_of(type.dtype) == 1 ? kNoBound : 1, random);
  }
  return inputs;
}

}  // namespace tilewright
