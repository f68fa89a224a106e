#include "ops/shape_rules.hpp"

#include <algorithm>

#include "ops/rules/rules.hpp"

namespace tilewright {
namespace rules {

bool may_equal(int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; }

bool may_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return may_equal(x, y); });
}

void expect_range(std::string_view what, int64_t value, int64_t lowest) {
  if (value < lowest || value > kMaxTensorElements)
    throw InputError("{} must be from {} to {}, not {}", what, lowest, kMaxTensorElements, value);
}

void expect_list(std::string_view what, const Sizes& values, size_t count, int64_t lowest) {
  if (values.size() != count) throw InputError("expected {} {}, got {}", count, what, values.size());
  for (const Size& value : values) expect_range(what, value.most(), lowest);
}

void expect_float(const TensorType& type) {
  if (!is_float(type.dtype)) throw InputError("expected floats, got {}", to_string(type));
}

void expect_number(const TensorType& type) {
  if (type.dtype == DType::Bool) throw InputError("expected numbers, got {}", to_string(type));
}

void expect_same_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) throw InputError("{} and {} must have one dtype", to_string(a), to_string(b));
}

void expect_type(const TensorType& type, const TensorType& expected) {
  if (type.dtype != expected.dtype || !may_equal(type.shape, expected.shape))
    throw InputError("expected {}, got {}", to_string(expected), to_string(type));
}

void expect_rank_from(const TensorType& type, int rank) {
  if (type.rank() < rank) throw InputError("expected at least {} axes, got {}", rank, to_string(type));
}

void expect_axis(int64_t axis, const TensorType& type) {
  if (axis < 0 || axis >= type.rank()) throw InputError("{} has no axis {}", to_string(type), axis);
}

TensorType with_extent(const TensorType& type, int64_t axis, const Size& extent) {
  expect_axis(axis, type);
  Sizes sizes = type.sizes();
  sizes[axis] = extent;
  return TensorType::of(type.dtype, sizes);
}

Size Inputs::agreed(const Size& a, const Size& b) const {
  if (!a.is_known() || !b.is_known() || a == b) return a.is_known() ? a : b;
  if (const Size gap = a - b; gap.least() > 0 || gap.most() < 0)
    throw InputError("the extents {} and {} must be equal, and never are", to_string(a), to_string(b));
  if (b.is_fixed()) return agreed(b, a);
  if (rules != nullptr) rules->push_back({a, b, false, "two extents must be equal"});
  return a;
}

void Inputs::expect_at_most(const Size& a, const Size& b, const char* text) const {
  if (!a.is_known() || !b.is_known() || is_at_most(a, b)) return;
  if ((b - a).most() < 0) throw InputError("{}, but they are {} and {}", text, to_string(a), to_string(b));
  if (rules != nullptr) rules->push_back({a, b, true, text});
}

void Inputs::expect_alike(const TensorType& type, const TensorType& expected) const {
  expect_type(type, expected);
  for (int axis = 0; axis < type.rank(); ++axis) agreed(expected.size(axis), type.size(axis));
}

void expect_count(Inputs in, size_t count) {
  if (in.size() != count) throw InputError("expected {} inputs, got {}", count, in.size());
}

}  // namespace rules

std::vector<TensorType> infer_types(const Op& op, std::span<const TensorType> inputs,
                                    std::vector<SizeRule>* rules) {
  rules::Types types =
      std::visit([&](const auto& primitive) { return rules::types_of(primitive, {inputs, rules}); }, op);
  if (types.empty()) throw InputError("it has no outputs");
  for (const TensorType& type : types) check_limits(type);
  return types;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& extent = shape[a.size() - b.size() + axis];
    if (b[axis] == 1) continue;
    if (extent != 1 && !rules::may_equal(extent, b[axis]))
      throw InputError("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    if (extent == 1 || extent == kDynamic) extent = b[axis];
  }
  return shape;
}

Sizes broadcast_sizes(const Sizes& a, const Sizes& b, std::vector<SizeRule>* rules) {
  broadcast_shapes(TensorType::of({}, a).shape, TensorType::of({}, b).shape);
  Sizes sizes(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= sizes.size(); ++back) {
    const Size x = back <= a.size() ? a[a.size() - back] : 1, y = back <= b.size() ? b[b.size() - back] : 1;
    sizes[sizes.size() - back] = x == 1 ? y : y == 1 ? x : rules::Inputs{{}, rules}.agreed(x, y);
  }
  return sizes;
}

bool conforms(const TensorType& actual, const TensorType& declared) {
  const auto fits = [](int64_t extent, int64_t bound) { return extent == bound || bound == kDynamic; };
  return actual.dtype == declared.dtype && std::ranges::equal(actual.shape, declared.shape, fits);
}

TensorType common_type(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype || a.rank() != b.rank())
    throw InputError("a value would be {} or {}, depending on the data", to_string(a), to_string(b));
  Sizes sizes = a.sizes();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (sizes[axis] != b.size(axis)) sizes[axis] = Size::unknown();
  }
  return TensorType::of(a.dtype, sizes);
}

AxisSlice clamp_slice(int64_t extent, int64_t start, int64_t end, int64_t step) {
  if (step == 0) throw InputError("a step cannot be 0");
  if (extent == 0) return {};
  step = std::clamp(step, -extent, extent);
  const int64_t back = step < 0 ? 1 : 0;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, extent - back);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, -back, extent - back);
  const int64_t count = (end - start + step + (step < 0 ? 1 : -1)) / step;
  if (count <= 0) return {};
  return {start, count == 1 ? 1 : step, count};
}

LiveSlice clamp_live_slice(const Size& extent, const Size& start, const Size& end, int64_t step) {
  if (Sizes{extent, start, end}.is_fixed() || step == 0) {
    const AxisSlice part = clamp_slice(extent.most(), start.most(), end.most(), step);
    return {part.start, part.step, part.count};
  }
  step = std::clamp(step, -kMaxTensorElements, kMaxTensorElements);
  const int64_t back = step < 0 ? 1 : 0;
  const auto clamped = [&](Size bound, int64_t lowest) {
    bound = max(min(bound, kMaxTensorElements), -kMaxTensorElements - 1);
    return min(max(bound + extent * is_positive(-bound), lowest), extent - back);
  };
  const Size first = clamped(start, 0);
  const Size count = max((clamped(end, -back) - first + step + (step < 0 ? 1 : -1)) / step, 0);
  // Even an empty slice starts inside its tensor, as a kernel may load what it then drops.
  return {count.least() > 0 ? first : max(min(first, extent - 1), 0), step, count};
}

}  // namespace tilewright
