#include "relay_lite/passes/integer_ranges.hpp"

#include <algorithm>

namespace tilewright::passes {
namespace {

constexpr IntegerRange kInt32 = {INT32_MIN, INT32_MAX};

IntegerRange range_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return {0, 1};
    case DType::Int8: return {INT8_MIN, INT8_MAX};
    case DType::UInt8: return {0, UINT8_MAX};
    case DType::Int16: return {INT16_MIN, INT16_MAX};
    case DType::UInt16: return {0, UINT16_MAX};
    case DType::Int32: return kInt32;
    default: return {};
  }
}

IntegerRange hull(const IntegerRange& a, const IntegerRange& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

IntegerRange combined(ops::BinaryKind kind, const IntegerRange& a, const IntegerRange& b) {
  using enum ops::BinaryKind;
  if (kind == Min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (kind == Max) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  // The bounds of wider operands could overflow.
  if (!a.within(kInt32) || !b.within(kInt32)) return {};
  if (kind == Add) return {a.low + b.low, a.high + b.high};
  if (kind == Sub) return {a.low - b.high, a.high - b.low};
  if (kind != Mul) return {};
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

/// Of the node's last output, as if integers never wrapped.
IntegerRange result_of(const Graph& graph, const Node& node, std::span<const IntegerRange> ranges) {
  const auto input = [&](size_t index) { return ranges[node.inputs[index]]; };
  const auto positions = [&](int64_t axis) {
    const int64_t extent = graph.type(node.inputs[0]).shape[axis];
    return extent == kDynamic ? IntegerRange{} : IntegerRange{0, extent - 1};
  };
  const Op& op = node.op;
  if (const auto* binary = std::get_if<ops::Binary>(&op)) return combined(binary->kind, input(0), input(1));
  if (const auto* extreme = std::get_if<ops::ArgReduce>(&op)) return positions(extreme->axis);
  if (const auto* top = std::get_if<ops::TopK>(&op)) return positions(top->axis);
  if (std::holds_alternative<ops::Select>(op)) return hull(input(1), input(2));
  if (std::holds_alternative<ops::Concat>(op)) {
    IntegerRange all = input(0);
    for (const ValueId part : node.inputs) all = hull(all, ranges[part]);
    return all;
  }
  const bool keeps_values = is_any_of<ops::Cast, ops::Reshape, ops::Transpose, ops::Broadcast, ops::Slice,
                                      ops::Gather, ops::GatherElements, ops::GatherND>(op);
  return keeps_values ? input(0) : IntegerRange{};
}

}  // namespace

std::vector<IntegerRange> integer_ranges(const Graph& graph, std::span<const IntegerRange> inputs) {
  std::vector<IntegerRange> ranges;
  ranges.reserve(graph.values().size());
  for (const Value& value : graph.values()) ranges.push_back(range_of(value.type.dtype));
  // Narrower types need no more than their own range, and what does not fit a type has wrapped.
  const auto is_followed = [&](ValueId value) {
    return graph.type(value).dtype == DType::Int32 || graph.type(value).dtype == DType::Int64;
  };
  const auto narrow = [&](ValueId value, const IntegerRange& range) {
    if (is_followed(value) && range.within(ranges[value])) ranges[value] = range;
  };
  for (size_t index = 0; index < inputs.size(); ++index) narrow(graph.inputs()[index].value, inputs[index]);
  for (ValueId value = 0; value < std::ssize(ranges); ++value) {
    const auto& constant = graph.value(value).constant;
    if (!constant || constant->size() == 0 || !is_followed(value)) continue;
    const auto [low, high] = std::ranges::minmax(constant->to_integers());
    narrow(value, {low, high});
  }
  for (const Node& node : graph.nodes()) {
    if (!node.outputs.empty()) narrow(node.outputs.back(), result_of(graph, node, ranges));
  }
  return ranges;
}

}  // namespace tilewright::passes
