// Primitives that read or write at positions that a tensor gives.
#include <algorithm>

#include "core/error.hpp"
#include "ops/reference/reference.hpp"

namespace tilewright::reference {
namespace {

/// Runs of `length` elements of the data, by the offset at which each starts.
struct Runs {
  std::vector<int64_t> offsets;
  int64_t length = 1;
};

Runs element_runs(const Shape& data, const Tensor& indices, int64_t indexed_axis) {
  const std::vector<int64_t> strides = dense_strides(data);
  Runs runs = {indices.to_integers()};
  std::vector<int64_t> position(data.size());
  for (int64_t& offset : runs.offsets) {
    const int64_t index = checked_index(offset, data[indexed_axis]);
    offset = 0;
    for (int64_t axis = 0; axis < std::ssize(data); ++axis)
      offset += (axis == indexed_axis ? index : position[axis]) * strides[axis];
    advance(position, indices.shape());
  }
  return runs;
}

Runs slice_runs(const Shape& data, const Tensor& indices, int64_t batch_axes) {
  const Shape& shape = indices.shape();
  const int64_t depth = shape.back();
  const int64_t per_batch = extent_of(shape, batch_axes, shape.size() - 1);
  const std::vector<int64_t> tuples = indices.to_integers();
  Runs runs = {.length = extent_of(data, batch_axes + depth, data.size())};
  for (int64_t tuple = 0; tuple < extent_of(shape, 0, shape.size() - 1); ++tuple) {
    int64_t slice = tuple / per_batch;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const int64_t extent = data[batch_axes + axis];
      slice = slice * extent + checked_index(tuples[tuple * depth + axis], extent);
    }
    runs.offsets.push_back(slice * runs.length);
  }
  return runs;
}

Tensor gather(const Tensor& data, const Runs& runs, const TensorType& result) {
  Tensor output(result);
  const int64_t width = size_of(result.dtype);
  const std::byte* const source = data.bytes().data();
  std::byte* target = output.bytes().data();
  for (const int64_t offset : runs.offsets)
    target = std::copy_n(source + offset * width, runs.length * width, target);
  return output;
}

template <typename T>
T combine(ops::ScatterKind kind, T present, T update) {
  switch (kind) {
    case ops::ScatterKind::Add: return Wrapping<T>(present) + Wrapping<T>(update);
    case ops::ScatterKind::Mul: return Wrapping<T>(present) * Wrapping<T>(update);
    case ops::ScatterKind::Min: return lesser(present, update);
    case ops::ScatterKind::Max: return greater(present, update);
    default: return update;
  }
}

Tensor scatter(ops::ScatterKind kind, const Tensor& data, const Runs& runs, const Tensor& updates) {
  return widened(data.dtype(), [&]<typename T>(T) {
    Tensor output = data.cast(dtype_of<T>()).clone();
    const Tensor wide = updates.cast(dtype_of<T>());
    const T* update = wide.values<T>().data();
    const std::span<T> target = output.values<T>();
    for (const int64_t offset : runs.offsets) {
      for (T& element : target.subspan(offset, runs.length)) element = combine(kind, element, *update++);
    }
    return output.cast(data.dtype());
  });
}

}  // namespace

int64_t checked_index(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent)
    throw InputError("index {} is out of range for an extent of {}", index, extent);
  return index < 0 ? index + extent : index;
}

Tensor run(const ops::Gather& op, Inputs in, const TensorType& result) {
  const Shape& shape = in[0].shape();
  std::vector<int64_t> indices = in[1].to_integers();
  for (int64_t& index : indices) index = checked_index(index, shape[op.axis]);
  if (element_count(result.shape) == 0) return Tensor(result);
  Runs runs = {.length = extent_of(shape, op.axis + 1, shape.size())};
  for (int64_t outer = 0; outer < extent_of(shape, 0, op.axis); ++outer) {
    for (const int64_t index : indices)
      runs.offsets.push_back((outer * shape[op.axis] + index) * runs.length);
  }
  return gather(in[0], runs, result);
}

Tensor run(const ops::GatherElements& op, Inputs in, const TensorType& result) {
  return gather(in[0], element_runs(in[0].shape(), in[1], op.axis), result);
}

Tensor run(const ops::GatherND& op, Inputs in, const TensorType& result) {
  return gather(in[0], slice_runs(in[0].shape(), in[1], op.batch_axes), result);
}

Tensor run(const ops::ScatterElements& op, Inputs in, const TensorType&) {
  return scatter(op.kind, in[0], element_runs(in[0].shape(), in[1], op.axis), in[2]);
}

Tensor run(const ops::ScatterND& op, Inputs in, const TensorType&) {
  return scatter(op.kind, in[0], slice_runs(in[0].shape(), in[1], 0), in[2]);
}

Tensor run(const ops::NonZero&, Inputs in, const TensorType&) {
  const Tensor flags = in[0].cast(DType::Bool);
  std::vector<int64_t> position(flags.shape().size());
  std::vector<int64_t> rows;
  int64_t count = 0;
  for (const std::byte flag : flags.bytes()) {
    if (flag != std::byte{0}) {
      rows.insert(rows.end(), position.begin(), position.end());
      ++count;
    }
    advance(position, flags.shape());
  }
  return transposed(Tensor::from({count, std::ssize(position)}, rows), {1, 0});
}

}  // namespace tilewright::reference
