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

Sizes joined(const Sizes& a, size_t a_end, const Sizes& b, size_t b_begin) {
  Sizes shape(a.begin(), a.begin() + a_end);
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
  for (int axis = 0; axis < in[0].rank(); ++axis) {
    if (axis != indexed_axis)
      in.expect_at_most(in[1].size(axis), in[0].size(axis), "the indices' extent must be at most the data's");
  }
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
  Sizes sizes = joined(in[1].sizes(), indices.size() - 1, in[0].sizes(), batch_axes + indices.back());
  for (int64_t axis = 0; axis < batch_axes; ++axis) sizes[axis] = in.agreed(sizes[axis], in[0].size(axis));
  return TensorType::of(in[0].dtype, sizes);
}

}  // namespace

Types types_of(const ops::Pad& op, Inputs in) {
  expect_count(in, 2);
  expect_type(in[1], {in[0].dtype, {}});
  Sizes sizes = in[0].sizes();
  expect_list("pads", op.begin, sizes.size(), 0);
  expect_list("pads", op.end, sizes.size(), 0);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Size added = op.begin[axis] + op.end[axis];
    if (op.mode != ops::PadMode::Constant) {
      if (sizes[axis] == 0 && added.least() > 0)
        throw InputError("the empty axis {} can only be padded with a constant", axis);
      in.expect_at_most(is_positive(added), sizes[axis],
                        "an axis must hold at least one element to be padded with its own");
    }
    sizes[axis] += added;
  }
  return {TensorType::of(in[0].dtype, sizes)};
}

Types types_of(const ops::Slice& op, Inputs in) {
  expect_count(in, 1);
  const Sizes input = in[0].sizes();
  expect_list("starts", op.starts, input.size(), 0);
  expect_list("steps", op.steps, input.size(), -kMaxTensorElements);
  expect_list("extents", op.shape, input.size(), kDynamic);
  Sizes sizes = op.shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Size& start = op.starts[axis];
    if (op.steps[axis] == 0) throw InputError("a step cannot be 0");
    if (sizes[axis] == kDynamic) {
      if (start != 0 || op.steps[axis] != 1) throw InputError("axis {} needs an extent", axis);
      sizes[axis] = input[axis];
    } else if (sizes[axis].least() > 0) {
      const Size last = start + (sizes[axis] - 1) * op.steps[axis];
      const Size &lowest = op.steps[axis] > 0 ? start : last, &highest = op.steps[axis] > 0 ? last : start;
      if (lowest.most() < 0 || highest.least() >= input[axis].most())
        throw InputError("elements {} to {} are not in axis {} of {}", start.least(), last.most(), axis,
                         to_string(input));
      in.expect_at_most(0, lowest, "0 must be at most the first position that is read");
      in.expect_at_most(highest + 1, input[axis], "what is read must end within the axis");
    } else if (op.steps[axis] == 1) {
      in.expect_at_most(start + sizes[axis], sizes[axis] == 0 ? start : input[axis],
                        "what is read must end within the axis");
    }
  }
  return {TensorType::of(in[0].dtype, sizes)};
}

Types types_of(const ops::Concat& op, Inputs in) {
  if (in.empty()) throw InputError("there is nothing to concatenate");
  Sizes sizes = with_extent(in[0], op.axis, 0).sizes();
  for (const TensorType& part : in) {
    expect_same_dtype(in[0], part);
    if (!may_equal(with_extent(TensorType::of(part.dtype, sizes), op.axis, Size::unknown()).shape,
                   part.shape))
      throw InputError("cannot join {} and {} along axis {}", to_string(in[0]), to_string(part), op.axis);
    for (int axis = 0; axis < part.rank(); ++axis)
      sizes[axis] = axis == op.axis ? sizes[axis] + part.size(axis) : in.agreed(sizes[axis], part.size(axis));
  }
  return {TensorType::of(in[0].dtype, sizes)};
}

Types types_of(const ops::Transpose& op, Inputs in) {
  expect_count(in, 1);
  Integers axes(in[0].shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(axes, op.permutation))
    throw InputError("the permutation does not name each axis of {} once", to_string(in[0]));
  Sizes sizes;
  for (const int64_t axis : op.permutation) sizes.push_back(in[0].size(axis));
  return {TensorType::of(in[0].dtype, sizes)};
}

Types types_of(const ops::Reshape& op, Inputs in) {
  expect_count(in, 1);
  check_limits(op.shape.most());
  const auto described = [&] {
    return to_string(op.shape.is_fixed() ? TensorType{{}, op.shape}.sizes() : op.shape);
  };
  if (std::ranges::count(op.shape, Size(kDynamic)) > 1)
    throw InputError("the shape {} leaves more than one extent open", described());
  Sizes sizes = op.shape;
  const Size count = in[0].sizes().product();
  if (const auto open = std::ranges::find(sizes, Size(kDynamic)); open != sizes.end()) {
    *open = 1;
    const Size rest = sizes.product();
    *open = rest == 0 ? count : count / rest;
  }
  if (const Size gap = sizes.product() - count; gap.is_known() && (gap.least() > 0 || gap.most() < 0))
    throw InputError("cannot reshape {} to {}", to_string(in[0].sizes()), described());
  if (in.rules != nullptr && count.is_known() && sizes.product() != count)
    in.rules->push_back({count, sizes.product(), false, "the elements before and after must be as many"});
  for (const Size& size : sizes) in.expect_at_most(0, size, "0 must be at most each extent");
  return {TensorType::of(in[0].dtype, sizes)};
}

Types types_of(const ops::Broadcast& op, Inputs in) {
  expect_count(in, 1);
  const TensorType type = TensorType::of(in[0].dtype, op.shape);
  if (!type.is_bounded() || !is_static(op.shape.most()) ||
      !may_equal(broadcast_shapes(in[0].shape, type.shape), type.shape))
    throw InputError("cannot broadcast {} to {}", to_string(in[0].sizes()), to_string(type.sizes()));
  for (int axis = 0; axis < in[0].rank(); ++axis) {
    if (in[0].shape[axis] != 1) in.agreed(op.shape[type.rank() - in[0].rank() + axis], in[0].size(axis));
  }
  for (const Size& size : op.shape) in.expect_at_most(0, size, "0 must be at most each extent");
  return {type};
}

Types types_of(const ops::Extents& op, Inputs in) {
  expect_count(in, 0);
  if (!op.values.is_known() || element_count(op.shape) != std::ssize(op.values))
    throw InputError("its numbers do not fill {}", to_string(op.shape));
  return {{DType::Int64, op.shape}};
}

Types types_of(const ops::Positions& op, Inputs in) {
  expect_count(in, 0);
  expect_list("counts", {op.count}, 1, 0);
  return {TensorType::of(DType::Int64, {op.count})};
}

Types types_of(const ops::Bound& op, Inputs in) {
  expect_count(in, 1);
  expect_list("extents", op.shape, in[0].shape.size(), 0);
  return {TensorType::of(in[0].dtype, op.shape)};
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
  return {with_extent(in[0], op.axis, Size::unknown())};
}

Types types_of(const ops::Gather& op, Inputs in) {
  expect_count(in, 2);
  expect_indices(in[1]);
  expect_axis(op.axis, in[0]);
  const Sizes front = joined(in[0].sizes(), op.axis, in[1].sizes(), 0);
  return {TensorType::of(in[0].dtype, joined(front, front.size(), in[0].sizes(), op.axis + 1))};
}

Types types_of(const ops::GatherElements& op, Inputs in) {
  expect_count(in, 2);
  expect_element_indices(in, op.axis);
  return {{in[0].dtype, in[1].shape, in[1].live}};
}

Types types_of(const ops::GatherND& op, Inputs in) {
  expect_count(in, 2);
  return {indexed_slices(in, op.batch_axes)};
}

Types types_of(const ops::ScatterElements& op, Inputs in) {
  expect_count(in, 3);
  expect_element_indices(in, op.axis);
  in.expect_alike(in[2], {in[0].dtype, in[1].shape, in[1].live});
  return {in[0]};
}

Types types_of(const ops::ScatterND&, Inputs in) {
  expect_count(in, 3);
  in.expect_alike(in[2], indexed_slices(in, 0));
  return {in[0]};
}

Types types_of(const ops::NonZero&, Inputs in) {
  expect_count(in, 1);
  return {{DType::Int64, {in[0].rank(), kDynamic}}};
}

}  // namespace tilewright::rules
