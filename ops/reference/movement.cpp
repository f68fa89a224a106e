// Primitives that rearrange elements by their position alone.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "ops/reference/reference.hpp"
#include "ops/shape_rules.hpp"

namespace tilewright::reference {
namespace {

template <size_t Width>
void copy_row(const std::byte* source, int64_t stride, int64_t count, std::byte* target) {
  for (int64_t index = 0; index < count; ++index)
    std::memcpy(target + index * Width, source + index * stride * static_cast<int64_t>(Width), Width);
}

/// output[i...] = tensor's element number `offset + dot(i, strides)`.
Tensor strided_copy(const Tensor& tensor, int64_t offset, const std::vector<int64_t>& strides,
                    const Shape& shape) {
  Tensor output({tensor.dtype(), shape});
  const int64_t width = size_of(tensor.dtype());
  const auto copy =
      width == 1 ? copy_row<1> : (width == 2 ? copy_row<2> : (width == 4 ? copy_row<4> : copy_row<8>));
  const int64_t length = shape.empty() ? 1 : shape.back();
  const std::byte* const source = tensor.bytes().data();
  const std::span<std::byte> target = output.bytes();
  std::vector<int64_t> row(shape.empty() ? 0 : shape.size() - 1);
  for (size_t done = 0; done < target.size(); done += length * width, advance(row, shape)) {
    const int64_t first = std::inner_product(row.begin(), row.end(), strides.begin(), offset);
    copy(source + first * width, shape.empty() ? 0 : strides.back(), length, &target[done]);
  }
  return output;
}

int64_t floor_modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

/// The element that stands at `index` of a padded axis.
int64_t padded_index(ops::PadMode mode, int64_t index, int64_t extent) {
  if (mode == ops::PadMode::Wrap) return floor_modulo(index, extent);
  if (mode == ops::PadMode::Edge || extent == 1) return std::clamp<int64_t>(index, 0, extent - 1);
  const int64_t phase = floor_modulo(index, 2 * extent - 2);
  return std::min(phase, 2 * extent - 2 - phase);
}

Tensor pad_axis(const ops::Pad& op, int64_t axis, const Tensor& tensor, const Tensor& fill) {
  const int64_t extent = tensor.shape()[axis];
  TensorType type = tensor.type();
  const int64_t before = op.begin[axis].fixed(), after = op.end[axis].fixed();
  type.shape[axis] += before + after;
  if (op.mode == ops::PadMode::Constant) {
    const auto border = [&](int64_t width) {
      Shape shape = type.shape;
      shape[axis] = width;
      return broadcast(fill, shape);
    };
    return run(ops::Concat{axis}, Tensors{border(before), tensor, border(after)}, type);
  }
  Tensor indices({DType::Int64, {type.shape[axis]}});
  int64_t position = -before;
  for (int64_t& index : indices.values<int64_t>()) index = padded_index(op.mode, position++, extent);
  return run(ops::Gather{axis}, Tensors{tensor, indices}, type);
}

void expect_promised(const TensorType& actual, const TensorType& promised) {
  if (!conforms(actual, promised))
    throw InputError("the result is {}, not {}", to_string(actual), to_string(promised));
}

}  // namespace

int64_t extent_of(const Shape& shape, size_t first, size_t last) {
  return std::accumulate(shape.begin() + first, shape.begin() + last, int64_t{1}, std::multiplies<>());
}

Tensor transposed(const Tensor& tensor, const std::vector<int64_t>& permutation) {
  if (std::ranges::is_sorted(permutation)) return tensor;
  const std::vector<int64_t> dense = dense_strides(tensor.shape());
  std::vector<int64_t> strides;
  Shape shape;
  for (const int64_t axis : permutation) {
    strides.push_back(dense[axis]);
    shape.push_back(tensor.shape()[axis]);
  }
  return strided_copy(tensor, 0, strides, shape);
}

Tensor broadcast(const Tensor& tensor, const Shape& shape) {
  if (tensor.size() == element_count(shape)) return tensor.reshaped(shape);
  std::vector<int64_t> strides = dense_strides(tensor.shape());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (tensor.shape()[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return strided_copy(tensor, 0, strides, shape);
}

Tensor run(const ops::Pad& op, Inputs in, const TensorType& result) {
  Tensor tensor = in[0];
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (op.begin[axis] + op.end[axis] != 0) tensor = pad_axis(op, axis, tensor, in[1]);
  }
  return tensor;
}

Tensor run(const ops::Slice& op, Inputs in, const TensorType& result) {
  if (element_count(result.shape) == 0) return Tensor(result);
  std::vector<int64_t> strides = dense_strides(in[0].shape());
  const int64_t offset =
      std::inner_product(strides.begin(), strides.end(), op.starts.fixed().begin(), int64_t{0});
  std::ranges::transform(strides, op.steps, strides.begin(), std::multiplies<>());
  return strided_copy(in[0], offset, strides, result.shape);
}

Tensor run(const ops::Concat& op, Inputs in, const TensorType& result) {
  Tensor output(result);
  if (output.size() == 0) return output;
  const int64_t rows = extent_of(result.shape, 0, op.axis);
  const int64_t stride = result.bytes() / rows;
  std::byte* target = output.bytes().data();
  for (const Tensor& part : in) {
    const std::span<const std::byte> source = part.bytes();
    const int64_t length = std::ssize(source) / rows;
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(source.data() + row * length, length, target + row * stride);
    target += length;
  }
  return output;
}

Tensor run(const ops::Transpose& op, Inputs in, const TensorType&) {
  return transposed(in[0], op.permutation);
}

Tensor run(const ops::Reshape&, Inputs in, const TensorType& result) { return in[0].reshaped(result.shape); }

Tensor run(const ops::Broadcast&, Inputs in, const TensorType& result) {
  return broadcast(in[0], result.shape);
}

Tensor run(const ops::ShapeOf&, Inputs in, const TensorType& result) {
  return Tensor::from(result.shape, in[0].shape());
}

Tensor run(const ops::Extents& op, Inputs, const TensorType& result) {
  return Tensor::from(result.shape, op.values.fixed());
}

Tensor run(const ops::Positions&, Inputs, const TensorType& result) {
  Tensor output(result);
  std::iota(output.values<int64_t>().begin(), output.values<int64_t>().end(), 0);
  return output;
}

Tensor run(const ops::DynamicReshape&, Inputs in, const TensorType& result) {
  const TensorType type = infer_types(ops::Reshape{in[1].to_integers()}, {&in[0].type(), 1})[0];
  expect_promised(type, result);
  return in[0].reshaped(type.shape);
}

Tensor run(const ops::DynamicBroadcast&, Inputs in, const TensorType& result) {
  const Shape extents = in[1].to_integers();
  if (!is_static(extents)) throw InputError("the shape {} has a negative extent", to_string(extents));
  const Shape shape = broadcast_shapes(in[0].shape(), extents);
  check_limits(shape);
  expect_promised({result.dtype, shape}, result);
  return broadcast(in[0], shape);
}

Tensor run(const ops::DynamicSlice& op, Inputs in, const TensorType&) {
  TensorType type = in[0].type();
  const AxisSlice part = clamp_slice(type.shape[op.axis], in[1].to_integers()[0], in[2].to_integers()[0],
                                     in[3].to_integers()[0]);
  ops::Slice slice = {Shape(type.rank(), 0), Shape(type.rank(), 1)};
  slice.starts[op.axis] = part.start;
  slice.steps[op.axis] = part.step;
  type.shape[op.axis] = part.count;
  return run(slice, in.first(1), type);
}

}  // namespace tilewright::reference
