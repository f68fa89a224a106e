#include "ir/narrow_constants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace tilewright::ir {
namespace {

/// The lowest and the highest of the values and 0. Runs of a fixed length let the compiler use vectors.
template <typename T>
std::pair<int, int> extremes(std::span<const T> values) {
  constexpr size_t kRun = 256;
  T low = 0, high = 0;
  const auto take = [&](T value) {
    low = std::min(low, value);
    high = std::max(high, value);
  };
  for (; values.size() >= kRun; values = values.subspan(kRun))
    std::ranges::for_each(values.template first<kRun>(), take);
  std::ranges::for_each(values, take);
  return {low, high};
}

bool within(const std::pair<int, int>& range, int low, int high) {
  return range.first >= low && range.second <= high;
}

}  // namespace

DType narrowest_dtype(const Tensor& constant) {
  if (constant.dtype() == DType::Int16)
    return within(extremes(constant.values<int16_t>()), INT8_MIN, INT8_MAX) ? DType::Int8 : DType::Int16;
  const auto fits = [](int64_t value) { return std::in_range<int32_t>(value); };
  const bool narrows =
      constant.dtype() == DType::Int64 && std::ranges::all_of(constant.values<int64_t>(), fits);
  return narrows ? DType::Int32 : constant.dtype();
}

bool holds_only_halves(const Tensor& constant) {
  constexpr int64_t kSmallest = 1 << 17;
  constexpr size_t kRun = 256;
  if (constant.dtype() != DType::Float32 || constant.size() < kSmallest) return false;
  // A half has 13 bits less, and is a multiple of 2^-24, which is the step of a float32 between 0.5 and 1.
  const auto is_half = [](float value) {
    const float size = std::abs(value), small = std::min(size, 0x1p-14F);
    return static_cast<int>((std::bit_cast<uint32_t>(value) & 0x1FFFU) == 0) &
           static_cast<int>(size <= 65504) & static_cast<int>((small + 0.5F) - 0.5F == small);
  };
  std::span<const float> values = constant.values<float>();
  for (; values.size() >= kRun; values = values.subspan(kRun)) {
    int all = 1;
    for (const float value : values.first<kRun>()) all &= is_half(value);
    if (all == 0) return false;
  }
  return std::ranges::all_of(values, is_half);
}

bool spans_a_byte(const Tensor& constant, size_t axis) {
  const std::span<const int16_t> values = constant.values<int16_t>();
  const auto is_short = [](const std::pair<int, int>& range) {
    return range.second - range.first <= UINT8_MAX;
  };
  if (is_short(extremes(values))) return true;
  const size_t inner = dense_strides(constant.shape())[axis];
  std::vector<std::pair<int, int>> slices(constant.shape()[axis]);
  for (size_t run = 0; run * inner < values.size(); ++run) {
    std::pair<int, int>& slice = slices[run % slices.size()];
    const auto [low, high] = extremes(values.subspan(run * inner, inner));
    slice = {std::min(slice.first, low), std::max(slice.second, high)};
    if (!is_short(slice)) return false;
  }
  return true;
}

int NarrowConstant::bits() const {
  const bool fits = stored.dtype() == DType::Int8 ? within(extremes(stored.values<int8_t>()), -8, 7)
                                                  : within(extremes(stored.values<uint8_t>()), 0, 15);
  return fits ? 4 : 8;
}

DType NarrowConstant::scale_dtype() const {
  const auto is_half = [](float value) { return static_cast<float>(Half(value)) == value; };
  return scale.dtype() == DType::Float16 || std::ranges::all_of(scale.values<float>(), is_half)
             ? DType::Float16
             : DType::Float32;
}

std::optional<NarrowConstant> narrow_constant(const Graph& graph, ValueId value) {
  if (graph.value(value).producer < 0) return std::nullopt;
  const Node& node = graph.nodes()[graph.value(value).producer];
  const auto is_constant = [&](ValueId input) { return graph.value(input).constant.has_value(); };
  if (!is_any_of<ops::Dequantize>(node.op) || node.inputs.size() != 3 ||
      !std::ranges::all_of(node.inputs, is_constant))
    return std::nullopt;
  const auto operand = [&](size_t index) { return graph.value(node.inputs[index]).constant.value(); };
  const NarrowConstant narrow{operand(0), operand(1), operand(2)};
  const Shape &shape = narrow.stored.shape(), &blocks = narrow.scale.shape();
  const bool suits = size_of(narrow.stored.dtype()) == 1 && narrow.stored.dtype() != DType::Bool &&
                     narrow.scale.dtype() != DType::Float64 && shape == graph.type(value).shape &&
                     (blocks.empty() || blocks.size() == shape.size()) &&
                     (narrow.zero.shape().empty() || narrow.zero.shape() == blocks);
  return suits ? std::optional(narrow) : std::nullopt;
}

std::string narrowness_key(const Tensor& constant) {
  if (const DType narrowest = narrowest_dtype(constant); narrowest != constant.dtype())
    return fmt::format("/{}", 8 * size_of(narrowest));
  if (holds_only_halves(constant)) return "/halves";
  std::string key;
  for (size_t axis = 0; constant.dtype() == DType::Int16 && axis < constant.shape().size(); ++axis) {
    if (spans_a_byte(constant, axis)) key += fmt::format("/bytes{}", axis);
  }
  return key;
}

}  // namespace tilewright::ir
