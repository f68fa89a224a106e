// Elementwise primitives, and those that work along rows.
#include <algorithm>

#include "ops/rules/rules.hpp"

namespace tilewright::rules {
namespace {

void expect_not_float(const TensorType& type) {
  if (is_float(type.dtype)) throw InputError("expected integers or bools, got {}", to_string(type));
}

void expect_axes(const Integers& axes, const TensorType& type) {
  for (size_t index = 0; index < axes.size(); ++index) {
    expect_axis(axes[index], type);
    if (index > 0 && axes[index] <= axes[index - 1])
      throw InputError("axis {} is repeated or out of order", axes[index]);
  }
}

bool has_blocks(const TensorType& stored, const TensorType& scale) {
  const auto divides = [](int64_t extent, int64_t blocks) {
    return extent > 0 && blocks > 0 && extent % blocks == 0;
  };
  const auto broadcasts = [](int64_t extent, int64_t blocks) { return blocks == 1 || blocks == extent; };
  return std::ranges::equal(stored.shape, scale.shape, divides) &&
         !std::ranges::equal(stored.shape, scale.shape, broadcasts);
}

Sizes quantized_sizes(Inputs in, const TensorType& zero_point) {
  const TensorType& scale = in[1];
  expect_float(scale);
  expect_not_float(zero_point);
  return in.broadcast(in[0].sizes(), in.broadcast(scale.sizes(), zero_point.sizes()));
}

}  // namespace

Types types_of(const ops::Unary& op, Inputs in) {
  using enum ops::UnaryKind;
  expect_count(in, 1);
  if (op.kind == Not) {
    expect_not_float(in[0]);
  } else if (op.kind == Neg || op.kind == Abs || op.kind == Sign) {
    expect_number(in[0]);
  } else {
    expect_float(in[0]);
  }
  return {{op.kind == IsNan || op.kind == IsInf ? DType::Bool : in[0].dtype, in[0].shape, in[0].live}};
}

Types types_of(const ops::Binary& op, Inputs in) {
  using enum ops::BinaryKind;
  expect_count(in, 2);
  expect_same_dtype(in[0], in[1]);
  if (op.kind == Pow) expect_float(in[0]);
  if (op.kind <= Fmod || op.kind == ShiftLeft || op.kind == ShiftRight) expect_number(in[0]);
  if (op.kind >= And && op.kind <= ShiftRight) expect_not_float(in[0]);
  return {TensorType::of(op.kind >= Equal ? DType::Bool : in[0].dtype,
                         in.broadcast(in[0].sizes(), in[1].sizes()))};
}

Types types_of(const ops::Select&, Inputs in) {
  expect_count(in, 3);
  expect_type(in[0], {DType::Bool, in[0].shape});
  expect_same_dtype(in[1], in[2]);
  return {
      TensorType::of(in[1].dtype, in.broadcast(in.broadcast(in[1].sizes(), in[2].sizes()), in[0].sizes()))};
}

Types types_of(const ops::Cast& op, Inputs in) {
  expect_count(in, 1);
  return {{op.to, in[0].shape, in[0].live}};
}

Types types_of(const ops::Dequantize&, Inputs in) {
  expect_count(in, in.size() == 2 ? 2 : 3);
  const TensorType& zero_point = in[in.size() == 2 ? 0 : 2];
  expect_same_dtype(in[0], zero_point);
  if (!has_blocks(in[0], in[1])) return {TensorType::of(in[1].dtype, quantized_sizes(in, zero_point))};
  expect_float(in[1]);
  expect_not_float(in[0]);
  if (in.size() == 3 && zero_point.rank() > 0) expect_type(zero_point, {in[0].dtype, in[1].shape});
  return {{in[1].dtype, in[0].shape}};
}

Types types_of(const ops::Quantize&, Inputs in) {
  expect_count(in, 3);
  expect_same_dtype(in[0], in[1]);
  return {TensorType::of(in[2].dtype, quantized_sizes(in, in[2]))};
}

Types types_of(const ops::Requantize&, Inputs in) {
  expect_count(in, 3);
  expect_type(in[0], {DType::Int32, in[0].shape});
  return {TensorType::of(in[2].dtype, quantized_sizes(in, in[2]))};
}

Types types_of(const ops::Range&, Inputs in) {
  expect_count(in, 3);
  expect_number(in[0]);
  for (const TensorType& type : in) expect_type(type, {in[0].dtype, {}});
  return {{in[0].dtype, {kDynamic}}};
}

Types types_of(const ops::Reduce& op, Inputs in) {
  expect_count(in, 1);
  expect_axes(op.axes, in[0]);
  if (op.kind == ops::ReduceKind::Mean) expect_float(in[0]);
  if (op.kind == ops::ReduceKind::Sum || op.kind == ops::ReduceKind::Product) expect_number(in[0]);
  TensorType type = in[0];
  for (const int64_t axis : op.axes) type = with_extent(type, axis, 1);
  return {type};
}

Types types_of(const ops::ArgReduce& op, Inputs in) {
  expect_count(in, 1);
  const Sizes sizes = with_extent(in[0], op.axis, 1).sizes();
  if (in[0].shape[op.axis] == 0) throw InputError("axis {} of {} is empty", op.axis, to_string(in[0]));
  in.expect_at_most(1, in[0].size(op.axis), "the axis must hold at least one element");
  return {TensorType::of(DType::Int64, sizes)};
}

Types types_of(const ops::Softmax& op, Inputs in) {
  expect_count(in, 1);
  expect_float(in[0]);
  expect_axis(op.axis, in[0]);
  return {in[0]};
}

Types types_of(const ops::Normalize& op, Inputs in) {
  expect_count(in, 1);
  expect_float(in[0]);
  expect_axes(op.axes, in[0]);
  if (!(op.epsilon >= 0 && op.epsilon < 1e38)) throw InputError("epsilon cannot be {}", op.epsilon);
  return {in[0]};
}

Types types_of(const ops::Resample& op, Inputs in) {
  expect_count(in, 3);
  expect_float(in[0]);
  expect_type(in[1], {DType::Int32, {kDynamic, kDynamic}});
  in.expect_alike(in[2], {in[0].dtype, in[1].shape, in[1].live});
  return {with_extent(in[0], op.axis, in[1].size(0))};
}

Types types_of(const ops::Cumulate& op, Inputs in) {
  expect_count(in, 1);
  expect_number(in[0]);
  expect_axis(op.axis, in[0]);
  return {in[0]};
}

Types types_of(const ops::TopK& op, Inputs in) {
  expect_count(in, op.count == kDynamic ? 2 : 1);
  if (op.count == kDynamic) expect_type(in[1], {DType::Int64, {}});
  const TensorType type = with_extent(in[0], op.axis, op.count == kDynamic ? Size::unknown() : op.count);
  if (op.count.least() > in[0].size(op.axis).most())
    throw InputError("cannot take {} of {} elements", to_string(op.count), to_string(in[0].size(op.axis)));
  in.expect_at_most(op.count, in[0].size(op.axis), "the count must be at most the extent");
  const TensorType indices = {DType::Int64, type.shape, type.live};
  return op.indices_only ? Types{indices} : Types{type, indices};
}

Types types_of(const ops::NonMaxSuppression& op, Inputs in) {
  expect_count(in, 5);
  expect_range("the number of candidates", op.candidates, 0);
  expect_float(in[0]);
  const DType dtype = in[0].dtype;
  expect_type(in[0], {dtype, {kDynamic, kDynamic, 4}});
  expect_type(in[1], {dtype, {in[0].shape[0], kDynamic, in[0].shape[1]}});
  expect_type(in[2], {DType::Int64, {}});
  expect_type(in[3], {dtype, {}});
  expect_type(in[4], {dtype, {}});
  return {{DType::Int64, {kDynamic, 3}}};
}

}  // namespace tilewright::rules
