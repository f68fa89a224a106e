#include "relay_lite/passes/integer_ranges.hpp"

#include <algorithm>

namespace tilewright::passes {
namespace {

/// Of the node's last output.
std::optional<IntegerRange> result_of(const Graph& graph, const Node& node,
                                      std::span<const IntegerRange> ranges) {
  std::vector<IntegerRange> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), [&](ValueId input) { return ranges[input]; });
  const auto positions = [&](int64_t axis) {
    const Size extent = graph.type(node.inputs[0]).size(axis);
    return extent.is_known() ? std::optional(IntegerRange{0, static_cast<double>(extent.most() - 1)})
                             : std::nullopt;
  };
  const Op& op = node.op;
  if (is_any_of<ops::Unary, ops::Binary, ops::Select, ops::Cast>(op))
    return te::exact_range(op, graph.type(node.outputs[0]).dtype, inputs);
  if (const auto* extreme = std::get_if<ops::ArgReduce>(&op)) return positions(extreme->axis);
  if (const auto* top = std::get_if<ops::TopK>(&op)) return positions(top->axis);
  if (const auto* count = std::get_if<ops::Positions>(&op))
    return IntegerRange{0, static_cast<double>(count->count.most() - 1)};
  if (const auto* numbers = std::get_if<ops::Extents>(&op); numbers != nullptr && !numbers->values.empty()) {
    return IntegerRange{static_cast<double>(std::ranges::min(numbers->values, {}, &Size::least).least()),
                        static_cast<double>(std::ranges::max(numbers->values.most()))};
  }
  if (is_any_of<ops::Concat>(op))
    return IntegerRange{std::ranges::min(inputs, {}, &IntegerRange::low).low,
                        std::ranges::max(inputs, {}, &IntegerRange::high).high};
  const bool keeps_values = is_any_of<ops::Reshape, ops::Transpose, ops::Broadcast, ops::Slice, ops::Gather,
                                      ops::GatherElements, ops::GatherND>(op);
  return keeps_values ? std::optional(inputs[0]) : std::nullopt;
}

}  // namespace

std::vector<IntegerRange> integer_ranges(const Graph& graph, std::span<const IntegerRange> inputs) {
  std::vector<IntegerRange> ranges;
  ranges.reserve(graph.values().size());
  for (const Value& value : graph.values()) {
    ranges.push_back(te::full_range(value.type.dtype));
    // Narrower types need no more than their own range.
    if (!value.constant || value.constant->size() == 0 || is_float(value.type.dtype) ||
        size_of(value.type.dtype) < 4)
      continue;
    const auto [low, high] = std::ranges::minmax(value.constant->to_doubles());
    ranges.back() = {low, high};
  }
  const auto narrow = [&](ValueId value, const std::optional<IntegerRange>& range) {
    if (range && !is_float(graph.type(value).dtype) && range->within(ranges[value])) ranges[value] = *range;
  };
  for (size_t index = 0; index < inputs.size(); ++index) narrow(graph.inputs()[index].value, inputs[index]);
  for (const Node& node : graph.nodes()) {
    if (!node.outputs.empty()) narrow(node.outputs.back(), result_of(graph, node, ranges));
  }
  return ranges;
}

}  // namespace tilewright::passes
