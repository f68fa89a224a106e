// Primitives that rearrange elements, by their position or by indices.
#include <algorithm>
#include <numeric>

#include "ops/rules/rules.hpp"

namespace tilewright::rules {
namespace {

void expect_indices(const TensorType& type) {
  if (type.dtype != DType::Int32 && type.dtype != DType::Int64)
    throw InputError("indices must be int32 or int64, not {}", to_string(type));
}

Shape joined(const Shape& a, size_t a_end, const Shape& b, size_t b_begin) {
  Shape shape(a.begin(), a.begin() + a_end);
  shape.insert(shape.end(), b.begin() + b_begin, b.end());
  return shape;
}

void expect_element_indices(Inputs in, int64_t indexed_axis) {
  expect_indices(in[1]);
  expect_axis(indexed_axis, in[0]);
  bool fits = in[0].rank() == in[1].rank();
  for (int axis = 0; fits && axis < in[0].rank(); ++axis)
    fits = axis == indexed_axis || in[0].shape[axis] == kDynamic || in[1].shape[axis] <= in[0].shape[axis];
  if (!fits) throw InputError("the indices {} do not suit {}", to_string(in[1]), to_string(in[0]));
}

/// The type of the slices that index tuples pick from the data.
TensorType indexed_slices(Inputs in, int64_t batch_axes) {
  expect_indices(in[1]);
  const Shape& data = in[0].shape;
  const Shape& indices = in[1].shape;
  if (batch_axes < 0 || batch_axes >= in[1].rank() || indices.back() < 0 ||
      batch_axes + indices.back() > in[0].rank() ||
      !may_equal(Shape(data.begin(), data.begin() + batch_axes),
                 Shape(indices.begin(), indices.begin() + batch_axes)))
    throw InputError("the indices {} do not suit {}", to_string(in[1]), to_string(in[0]));
  return {in[0].dtype, joined(indices, indices.size() - 1, data, batch_axes + indices.back())};
}

}  // namespace

Types types_of(const ops::Pad& op, Inputs in) {
  expect_count(in, 2);
  expect_type(in[1], {in[0].dtype, {}});
  TensorType type = in[0];
  expect_list("pads", op.begin, type.shape.size(), 0);
  expect_list("pads", op.end, type.shape.size(), 0);
  for (int axis = 0; axis < type.rank(); ++axis) {
    const int64_t added = op.begin[axis] + op.end[axis];
    if (type.shape[axis] == 0 && added > 0 && op.mode != ops::PadMode::Constant)
      throw InputError("the empty axis {} can only be padded with a constant", axis);
    if (type.shape[axis] != kDynamic) type.shape[axis] += added;
  }
  return {type};
}

Types types_of(const ops::Slice& op, Inputs in) {
  expect_count(in, 1);
  const Shape& input = in[0].shape;
  expect_list("starts", op.starts, input.size(), 0);
  expect_list("steps", op.steps, input.size(), -kMaxTensorElements);
  expect_list("extents", op.shape, input.size(), kDynamic);
  Shape shape = op.shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t start = op.starts[axis];
    if (op.steps[axis] == 0) throw InputError("a step cannot be 0");
    if (shape[axis] == kDynamic) {
      if (start != 0 || op.steps[axis] != 1) throw InputError("axis {} needs an extent", axis);
      shape[axis] = input[axis];
    } else if (shape[axis] > 0) {
      const int64_t last = start + (shape[axis] - 1) * op.steps[axis];
      if (last < 0 || (input[axis] != kDynamic && std::max(start, last) >= input[axis]))
        throw InputError("elements {} to {} are not in axis {} of {}", start, last, axis, to_string(input));
    }
  }
  return {{in[0].dtype, shape}};
}

Types types_of(const ops::Concat& op, Inputs in) {
  if (in.empty()) throw InputError("there is nothing to concatenate");
  TensorType type = with_extent(in[0], op.axis, 0);
  for (const TensorType& part : in) {
    expect_same_dtype(in[0], part);
    if (!may_equal(with_extent(type, op.axis, kDynamic).shape, part.shape))
      throw InputError("cannot join {} and {} along axis {}", to_string(in[0]), to_string(part), op.axis);
    for (int axis = 0; axis < type.rank(); ++axis) {
      int64_t& extent = type.shape[axis];
      const int64_t other = part.shape[axis];
      if (axis != op.axis) {
        extent = std::max(extent, other);
      } else {
        extent = extent == kDynamic || other == kDynamic ? kDynamic : extent + other;
      }
    }
  }
  return {type};
}

Types types_of(const ops::Transpose& op, Inputs in) {
  expect_count(in, 1);
  Integers axes(in[0].shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(axes, op.permutation))
    throw InputError("the permutation does not name each axis of {} once", to_string(in[0]));
  Shape shape;
  for (const int64_t axis : op.permutation) shape.push_back(in[0].shape[axis]);
  return {{in[0].dtype, shape}};
}

Types types_of(const ops::Reshape& op, Inputs in) {
  expect_count(in, 1);
  check_limits(op.shape);
  if (std::ranges::count(op.shape, kDynamic) > 1)
    throw InputError("the shape {} leaves more than one extent open", to_string(op.shape));
  Shape shape = op.shape;
  if (!is_static(in[0].shape)) return {{in[0].dtype, shape}};
  const int64_t count = element_count(in[0].shape);
  if (const auto open = std::ranges::find(shape, kDynamic); open != shape.end()) {
    *open = 1;
    *open = count / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != count)
    throw InputError("cannot reshape {} to {}", to_string(in[0].shape), to_string(op.shape));
  return {{in[0].dtype, shape}};
}

Types types_of(const ops::Broadcast& op, Inputs in) {
  expect_count(in, 1);
  if (!is_static(op.shape) || !may_equal(broadcast_shapes(in[0].shape, op.shape), op.shape))
    throw InputError("cannot broadcast {} to {}", to_string(in[0].shape), to_string(op.shape));
  return {{in[0].dtype, op.shape}};
}

Types types_of(const ops::ShapeOf&, Inputs in) {
  expect_count(in, 1);
  return {{DType::Int64, {in[0].rank()}}};
}

Types types_of(const ops::DynamicReshape& op, Inputs in) {
  expect_count(in, 2);
  expect_type(in[1], {DType::Int64, {std::ssize(op.shape)}});
  return {{in[0].dtype, op.shape}};
}

Types types_of(const ops::DynamicBroadcast& op, Inputs in) {
  expect_count(in, 2);
  expect_type(in[1], {DType::Int64, {kDynamic}});
  return {{in[0].dtype, op.shape}};
}

Types types_of(const ops::DynamicSlice& op, Inputs in) {
  expect_count(in, 4);
  for (const TensorType& bound : in.subspan(1)) expect_type(bound, {DType::Int64, {}});
  return {with_extent(in[0], op.axis, kDynamic)};
}

Types types_of(const ops::Gather& op, Inputs in) {
  expect_count(in, 2);
  expect_indices(in[1]);
  expect_axis(op.axis, in[0]);
  const Shape front = joined(in[0].shape, op.axis, in[1].shape, 0);
  return {{in[0].dtype, joined(front, front.size(), in[0].shape, op.axis + 1)}};
}

Types types_of(const ops::GatherElements& op, Inputs in) {
  expect_count(in, 2);
  expect_element_indices(in, op.axis);
  return {{in[0].dtype, in[1].shape}};
}

Types types_of(const ops::GatherND& op, Inputs in) {
  expect_count(in, 2);
  return {indexed_slices(in, op.batch_axes)};
}

Types types_of(const ops::ScatterElements& op, Inputs in) {
  expect_count(in, 3);
  expect_element_indices(in, op.axis);
  expect_type(in[2], {in[0].dtype, in[1].shape});
  return {in[0]};
}

Types types_of(const ops::ScatterND&, Inputs in) {
  expect_count(in, 3);
  expect_type(in[2], indexed_slices(in, 0));
  return {in[0]};
}

Types types_of(const ops::NonZero&, Inputs in) {
  expect_count(in, 1);
  return {{DType::Int64, {in[0].rank(), kDynamic}}};
}

}  // namespace tilewright::rules
