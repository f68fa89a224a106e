#include "runtime/layout.hpp"

#include <cstring>

#include "core/error.hpp"

namespace tilewright {
namespace {

struct Axis {
  int64_t extent, from_stride, to_stride;
};

/// The axes of a copy, without those of one element, and with neighbours merged where both sides allow it.
std::vector<Axis> merge_axes(const Shape& shape, const std::vector<int64_t>& from,
                             const std::vector<int64_t>& to) {
  std::vector<Axis> axes;
  for (size_t index = 0; index < shape.size(); ++index) {
    const Axis axis{shape[index], from[index], to[index]};
    if (axis.extent == 1) continue;
    if (!axes.empty() && axes.back().from_stride == axis.extent * axis.from_stride &&
        axes.back().to_stride == axis.extent * axis.to_stride) {
      axes.back() = {axes.back().extent * axis.extent, axis.from_stride, axis.to_stride};
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

template <int64_t kSize>
void copy_axes(std::span<const Axis> axes, const std::byte* from, std::byte* to) {
  const auto [extent, from_stride, to_stride] = axes.front();
  if (axes.size() > 1) {
    for (int64_t index = 0; index < extent; ++index)
      copy_axes<kSize>(axes.subspan(1), from + index * from_stride * kSize, to + index * to_stride * kSize);
  } else if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, extent * kSize);
  } else {
    for (int64_t index = 0; index < extent; ++index)
      std::memcpy(to + index * to_stride * kSize, from + index * from_stride * kSize, kSize);
  }
}

void copy_elements(DType dtype, std::span<const Axis> axes, const std::byte* from, std::byte* to) {
  switch (size_of(dtype)) {
    case 1: copy_axes<1>(axes, from, to); break;
    case 2: copy_axes<2>(axes, from, to); break;
    case 4: copy_axes<4>(axes, from, to); break;
    default: copy_axes<8>(axes, from, to);
  }
}

void expect_inside(const Shape& shape, const Layout& layout, size_t buffer_bytes) {
  if (span_of(shape, layout) > static_cast<int64_t>(buffer_bytes) / size_of(layout.storage)) {
    throw InternalError("a view of shape {} reaches element {} of a buffer of {} bytes", to_string(shape),
                        span_of(shape, layout), buffer_bytes);
  }
}

}  // namespace

int64_t span_of(const Shape& shape, const Layout& layout) {
  if (layout.strides.size() != shape.size())
    throw InputError("a layout has {} strides for the shape {}", layout.strides.size(), to_string(shape));
  if (element_count(shape) == 0) return 0;
  int64_t span = 0;
  bool invalid = layout.offset.fixed() < 0 || __builtin_add_overflow(layout.offset.fixed(), 1, &span);
  for (size_t axis = 0; axis < shape.size() && !invalid; ++axis) {
    int64_t reach = 0;
    const int64_t stride = layout.strides[axis].fixed();
    invalid = stride < 0 || __builtin_mul_overflow(shape[axis] - 1, stride, &reach) ||
              __builtin_add_overflow(span, reach, &span);
  }
  if (invalid) throw InputError("a layout of the shape {} has a stride out of range", to_string(shape));
  return span;
}

int64_t capacity_for(const TensorType& type, const Layout& layout) {
  if (type.live.empty() && layout.is_fixed()) return span_of(type.shape, layout);
  Size span = layout.offset + 1;
  for (int axis = 0; axis < type.rank(); ++axis) span += (type.size(axis) - 1) * layout.strides[axis];
  // Either bound holds, and neither is always the tighter.
  const int64_t at_ends = span_of(type.largest().shape, {layout.strides.most(), layout.offset.most()});
  return span.is_known() ? std::clamp<int64_t>(span.most(), 0, at_ends) : at_ends;
}

Tensor read_tensor(std::span<const std::byte> buffer, const TensorType& type, const Layout& layout) {
  expect_inside(type.shape, layout, buffer.size());
  Tensor stored({layout.storage, type.shape});
  if (stored.size() > 0) {
    copy_elements(layout.storage, merge_axes(type.shape, layout.strides, dense_strides(type.shape)),
                  buffer.data() + layout.offset.fixed() * size_of(layout.storage), stored.bytes().data());
  }
  return stored.cast(type.dtype);
}

void write_tensor(const Tensor& tensor, const Layout& layout, std::span<std::byte> buffer) {
  expect_inside(tensor.shape(), layout, buffer.size());
  if (tensor.size() == 0) return;
  const Tensor stored = tensor.cast(layout.storage);
  copy_elements(layout.storage, merge_axes(tensor.shape(), dense_strides(tensor.shape()), layout.strides),
                stored.bytes().data(), buffer.data() + layout.offset.fixed() * size_of(layout.storage));
}

}  // namespace tilewright
