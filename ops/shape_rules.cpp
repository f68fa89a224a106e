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

void expect_list(std::string_view what, const Integers& values, size_t count, int64_t lowest) {
  if (values.size() != count) throw InputError("expected {} {}, got {}", count, what, values.size());
  for (const int64_t value : values) expect_range(what, value, lowest);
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

TensorType with_extent(TensorType type, int64_t axis, int64_t extent) {
  expect_axis(axis, type);
  type.shape[axis] = extent;
  return type;
}

void expect_count(Inputs in, size_t count) {
  if (in.size() != count) throw InputError("expected {} inputs, got {}", count, in.size());
}

}  // namespace rules

std::vector<TensorType> infer_types(const Op& op, std::span<const TensorType> inputs) {
  rules::Types types =
      std::visit([&](const auto& primitive) { return rules::types_of(primitive, inputs); }, op);
  if (types.empty()) throw InputError("it has no outputs");
  for (const TensorType& type : types) check_limits(type.shape);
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

bool conforms(const TensorType& actual, const TensorType& declared) {
  const auto fits = [](int64_t extent, int64_t bound) { return extent == bound || bound == kDynamic; };
  return actual.dtype == declared.dtype && std::ranges::equal(actual.shape, declared.shape, fits);
}

TensorType common_type(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype || a.rank() != b.rank())
    throw InputError("a value would be {} or {}, depending on the data", to_string(a), to_string(b));
  TensorType type = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) type.shape[axis] = kDynamic;
  }
  return type;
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

}  // namespace tilewright
