// Convolutions, matrix products and pooling.
#include <algorithm>

#include "ops/rules/rules.hpp"

namespace tilewright::rules {
namespace {

void expect_sliding(const ops::Sliding& sliding, size_t axes, int64_t lowest_pad) {
  expect_list("strides", sliding.strides, axes, 1);
  expect_list("dilations", sliding.dilations, axes, 1);
  expect_list("pads", sliding.pads_begin, axes, lowest_pad);
  expect_list("pads", sliding.pads_end, axes, lowest_pad);
}

/// How many windows fit along one spatial axis.
Size window_count(Inputs in, const ops::Sliding& sliding, size_t axis, int64_t window, const Size& overhang) {
  const Size room = in[0].size(axis + 2) + sliding.pads_begin[axis] + sliding.pads_end[axis] + overhang;
  const int64_t reach = (window - 1) * sliding.dilations[axis] + 1;
  if (reach > room.most())
    throw InputError("a window of {} does not fit in a padded extent of {}", reach, to_string(room));
  in.expect_at_most(reach, room, "the window must be at most the padded extent");
  return (room - reach) / sliding.strides[axis] + 1;
}

DType product_dtype(DType dtype) { return dtype == DType::Int16 ? DType::Int32 : dtype; }

void expect_convolution(Inputs in, const ops::Sliding& sliding, int64_t groups, int64_t lowest_pad) {
  expect_count(in, 2);
  expect_same_dtype(in[0], in[1]);
  if (in[0].dtype != DType::Int16) expect_float(in[0]);
  expect_rank_from(in[0], 3);
  if (in[1].rank() != in[0].rank() || std::ranges::min(in[1].shape) < 1)
    throw InputError("the weights {} do not suit the input {}", to_string(in[1]), to_string(in[0]));
  expect_sliding(sliding, in[0].shape.size() - 2, lowest_pad);
  expect_range("the number of groups", groups, 1);
  if (in[0].shape[1] != kDynamic && in[0].shape[1] % groups != 0)
    throw InputError("{} input channels do not divide into {} groups", in[0].shape[1], groups);
}

void expect_channels(Inputs in, int64_t channels) {
  if (!may_equal(in[0].shape[1], channels)) {
    throw InputError("the weights {} expect {} input channels, but the input is {}", to_string(in[1].shape),
                     channels, to_string(in[0].sizes()));
  }
  in.agreed(channels, in[0].size(1));
}

}  // namespace

Types types_of(const ops::Conv& op, Inputs in) {
  expect_convolution(in, op.sliding, op.groups, 0);
  const Shape& input = in[0].shape;
  const Shape& weights = in[1].shape;
  if (weights[0] % op.groups != 0)
    throw InputError("{} output channels do not divide into {} groups", weights[0], op.groups);
  expect_channels(in, weights[1] * op.groups);
  Sizes sizes = {in[0].size(0), weights[0]};
  for (size_t axis = 2; axis < input.size(); ++axis)
    sizes.push_back(window_count(in, op.sliding, axis - 2, weights[axis], 0));
  return {TensorType::of(product_dtype(in[0].dtype), sizes)};
}

Types types_of(const ops::ConvTranspose& op, Inputs in) {
  expect_convolution(in, op.sliding, op.groups, -kMaxTensorElements);
  const Shape& input = in[0].shape;
  const Shape& weights = in[1].shape;
  expect_channels(in, weights[0]);
  Sizes sizes = {in[0].size(0), weights[1] * op.groups};
  for (size_t axis = 0; axis + 2 < input.size(); ++axis) {
    const Size full = (in[0].size(axis + 2) - 1) * op.sliding.strides[axis] +
                      (weights[axis + 2] - 1) * op.sliding.dilations[axis] + 1;
    const Size extent = full - op.sliding.pads_begin[axis] - op.sliding.pads_end[axis];
    if (extent.most() < 1) throw InputError("the pads leave nothing of an extent of {}", to_string(full));
    in.expect_at_most(1, extent, "1 must be at most what the pads leave");
    sizes.push_back(extent);
  }
  return {TensorType::of(product_dtype(in[0].dtype), sizes)};
}

Types types_of(const ops::MatMul&, Inputs in) {
  expect_count(in, 2);
  expect_same_dtype(in[0], in[1]);
  expect_number(in[0]);
  const Shape& a = in[0].shape;
  const Shape& b = in[1].shape;
  if (a.size() < 2 || a.size() != b.size() || !may_equal(a.back(), b[b.size() - 2]))
    throw InputError("cannot multiply {} by {}", to_string(a), to_string(b));
  const Sizes left = in[0].sizes(), right = in[1].sizes();
  in.agreed(left.back(), right.end()[-2]);
  Sizes sizes = in.broadcast(Sizes(left.begin(), left.end() - 2), Sizes(right.begin(), right.end() - 2));
  sizes.insert(sizes.end(), {left.end()[-2], right.back()});
  return {TensorType::of(product_dtype(in[0].dtype), sizes)};
}

Types types_of(const ops::Pool& op, Inputs in) {
  expect_count(in, 1);
  expect_rank_from(in[0], 3);
  op.kind == ops::PoolKind::Max ? expect_number(in[0]) : expect_float(in[0]);
  const size_t axes = in[0].shape.size() - 2;
  expect_list("window extents", op.window, axes, 1);
  check_limits(op.window);
  expect_sliding(op.sliding, axes, 0);
  expect_list("overhangs", op.overhang, axes, 0);
  Sizes sizes = in[0].sizes();
  for (size_t axis = 0; axis < axes; ++axis)
    sizes[axis + 2] = window_count(in, op.sliding, axis, op.window[axis], op.overhang[axis]);
  return {TensorType::of(in[0].dtype, sizes)};
}

}  // namespace tilewright::rules
