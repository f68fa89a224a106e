// Quantised operators. Each is its float operator between a dequantisation and a quantisation; the builder
// turns convolutions and products of dequantised operands into integer ones.
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// A scalar stays one; a vector is placed along `axis` of `x`.
Term along(Term parameter, Term x, int64_t axis) {
  if (!parameter || parameter.rank() > 1) return parameter;
  return element_count(parameter.shape()) == 1 ? reshape(parameter, {})
                                               : align(parameter, x.axis(axis), x.rank());
}

/// The scale at input `first` and the zero point after it, which is by default a 0 of `dtype`.
Quantization parameters(const Call& call, size_t first, DType dtype) {
  return {call[first], call.optional(first + 1) ? call[first + 1] : call.builder().scalar(0, dtype)};
}

/// The parameters of QuantizeLinear and DequantizeLinear: for the tensor, per axis, or per block of an axis.
Quantization linear_parameters(const Call& call, DType dtype) {
  const Term x = call[0];
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  const auto spread = [&](Term parameter) {
    if (block <= 0 || parameter.rank() == 0) return along(parameter, x, axis);
    return gather(parameter, iota(call.builder(), x.size(axis), DType::Int64) / static_cast<double>(block),
                  axis);
  };
  const Quantization stored = parameters(call, 1, dtype);
  return {spread(stored.scale), spread(stored.zero_point)};
}

Outputs convert_quantize(const Call& call) {
  constexpr int64_t kUint4 = 21, kInt4 = 22;
  const int64_t code = call.integer("output_dtype", 0);
  const DType dtype = code == kInt4    ? DType::Int8
                      : code == kUint4 ? DType::UInt8
                                       : call.dtype("output_dtype", DType::UInt8);
  Quantization quantization = linear_parameters(call, dtype);
  quantization.scale = cast(quantization.scale, call.dtype("precision", quantization.scale.dtype()));
  Term stored = quantize(call[0], quantization);
  if (code != kUint4 && code != kInt4 && !(call.optional(2) && call.builder().has_four_bits(call[2])))
    return stored;
  stored = stored.dtype() == DType::Int8 ? clip(stored, -8, 7) : minimum(stored, 15);
  call.builder().mark_four_bits(stored);
  return stored;
}

Outputs convert_dequantize(const Call& call) {
  const int64_t block = call.integer("block_size", 0);
  const Term real =
      block > 0 && call[1].rank() > 0
          ? dequantize_blocks(call[0], parameters(call, 1, call[0].dtype()), call.integer("axis", 1), block)
          : dequantize(call[0], linear_parameters(call, call[0].dtype()));
  return cast(real, call.dtype("output_dtype", real.dtype()));
}

/// The integers, their scale and their zero point.
Terms quantize_dynamically(Term x) {
  const Integers axes = axis_range(0, x.rank());
  // The scale and the zero point are the two elements of one tensor, which one kernel makes in one pass.
  GraphBuilder& builder = x.builder();
  const Term zeros = builder.constant(Tensor({x.dtype(), {2}}));
  const Term lowest = minimum(reduce(ops::ReduceKind::Min, x, axes), zeros);
  const Term span = maximum(reduce(ops::ReduceKind::Max, x, axes), zeros) - lowest;
  const Term step = select(equal(span, 0), 1, span / 255);
  const Term offset = cast(quantize(-lowest, {step, builder.scalar(0, DType::UInt8)}), x.dtype());
  const Term both =
      reshape(select(builder.constant(Tensor::from<bool>({2}, {true, false})), step, offset), {2});
  const Term scale = pick(both, 0, 0), zero_point = cast(pick(both, 0, 1), DType::UInt8);
  return {quantize(x, {scale, zero_point}), scale, zero_point};
}

/// The operand at input `first`, which its scale and zero point follow. Vectors of those run along `axis`.
Term operand(const Call& call, size_t first, int64_t axis = 0) {
  const Term x = call[first];
  const Quantization stored = parameters(call, first + 1, x.dtype());
  return dequantize(x,
                    {along(cast(stored.scale, DType::Float32), x, axis), along(stored.zero_point, x, axis)});
}

/// Quantises with the scale at input `first`.
Term result(const Call& call, size_t first, Term real, DType dtype) {
  const Quantization stored = parameters(call, first, dtype);
  return quantize(real, {cast(stored.scale, DType::Float32), stored.zero_point});
}

Term result(const Call& call, size_t first, Term real) { return result(call, first, real, call[0].dtype()); }

/// An int32 bias has the product of the operands' scales.
Term bias_of(const Call& call, size_t input) {
  if (!call.optional(input)) return {};
  return dequantize(call[input], {cast(call[1], DType::Float32) * cast(call[4], DType::Float32),
                                  call.builder().scalar(0, DType::Int32)});
}

Outputs convert_linear_conv(const Call& call) {
  return result(call, 6, conv(operand(call, 0), operand(call, 3), bias_of(call, 8), call.window()));
}

Outputs convert_conv_integer(const Call& call) {
  return conv(centered_integers(call[0], call.optional(2)),
              centered_integers(call[1], along(call.optional(3), call[1], 0)), {}, call.window());
}

Outputs convert_matmul_integer(const Call& call) {
  return matmul(centered_integers(call[0], along(call.optional(2), call[0], -2)),
                centered_integers(call[1], call.optional(3)));
}

/// What ONNX Runtime's optimiser makes of a MatMulInteger with the scaling after it.
Term scaled_product(const Terms& a, const Terms& b, Term bias) {
  const Term sums = matmul(centered_integers(a[0], a[2]), centered_integers(b[0], b[2]));
  const Term real = cast(sums, DType::Float32) * (cast(a[1], DType::Float32) * cast(b[1], DType::Float32));
  return bias ? cast(real, b[1].dtype()) + bias : cast(real, b[1].dtype());
}

Outputs convert_gemm(const Call& call) {
  const Term a = operand(call, 0);
  const Term b = operand(call, 3, call.flag("transB") ? 0 : 1);
  const Term y = matmul(call.flag("transA") ? transpose(a, {1, 0}) : a,
                        call.flag("transB") ? transpose(b, {1, 0}) : b, bias_of(call, 6)) *
                 call.number("alpha", 1);
  return call.optional(7) ? result(call, 7, y) : y;
}

Outputs convert_pool(const Call& call) {
  const bool channels_last = call.flag("channels_last");
  const Term x = channels_last ? move_axis(operand(call, 0), -1, 1) : operand(call, 0);
  const auto kind =
      call.flag("count_include_pad") ? ops::PoolKind::AverageWithPadding : ops::PoolKind::Average;
  const Term y = call.has("kernel_shape") ? pool(kind, x, call.integers("kernel_shape"), call.window())
                                          : global_average_pool(x);
  return result(call, 3, channels_last ? move_axis(y, 1, -1) : y);
}

Outputs convert_concat(const Call& call) {
  Terms parts;
  for (size_t first = 2; call.optional(first); first += 3)
    parts.push_back(result(call, 0, operand(call, first), call[first].dtype()));
  return concat(parts, call.integer("axis"));
}

Outputs convert_softmax(const Call& call) {
  const Term x = operand(call, 0);
  const int64_t axis = call.integer("axis", -1);
  return result(
      call, 3,
      call.integer("opset") >= 13 ? softmax(x, axis) : reshape_as(softmax(flatten(x, axis), 1), shape_of(x)));
}

}  // namespace

Operators quantized_operators() {
  using C = const Call&;
  constexpr std::string_view kWidths = "4-, 8-, 16- and 32-bit integers";
  return {
      {"ConvInteger", convert_conv_integer},
      {"DequantizeLinear", convert_dequantize, kWidths},
      {"DynamicQuantizeLinear", [](C c) -> Outputs { return quantize_dynamically(c[0]); }},
      {"MatMulInteger", convert_matmul_integer},
      {"QLinearConv", convert_linear_conv},
      {"QLinearMatMul",
       [](C c) -> Outputs { return result(c, 6, matmul(operand(c, 0, -2), operand(c, 3, -1))); }},
      {"QuantizeLinear", convert_quantize, kWidths},
      {"com.microsoft.DequantizeLinear", convert_dequantize, kWidths},
      {"com.microsoft.DynamicQuantizeMatMul",
       [](C c) -> Outputs {
         return scaled_product(quantize_dynamically(c[0]), {c[1], c[2], c.optional(3)}, c.optional(4));
       }},
      {"com.microsoft.MatMulIntegerToFloat",
       [](C c) -> Outputs {
         return scaled_product({c[0], c[2], c.optional(4)}, {c[1], c[3], c.optional(5)}, c.optional(6));
       }},
      {"com.microsoft.QGemm", convert_gemm},
      {"com.microsoft.QLinearAdd",
       [](C c) -> Outputs { return result(c, 6, operand(c, 0) + operand(c, 3)); }},
      {"com.microsoft.QLinearAveragePool", convert_pool},
      {"com.microsoft.QLinearConcat", convert_concat},
      {"com.microsoft.QLinearGlobalAveragePool", convert_pool},
      {"com.microsoft.QLinearLeakyRelu",
       [](C c) -> Outputs { return result(c, 3, leaky_relu(operand(c, 0), c.number("alpha", 0.01))); }},
      {"com.microsoft.QLinearMul",
       [](C c) -> Outputs { return result(c, 6, operand(c, 0) * operand(c, 3)); }},
      {"com.microsoft.QLinearSigmoid", [](C c) -> Outputs { return result(c, 3, sigmoid(operand(c, 0))); }},
      {"com.microsoft.QLinearSoftmax", convert_softmax},
      {"com.microsoft.QLinearWhere",
       [](C c) -> Outputs { return result(c, 7, select(c[0], operand(c, 1), operand(c, 4)), c[1].dtype()); }},
      {"com.microsoft.QuantizeLinear", convert_quantize, kWidths},
  };
}

}  // namespace tilewright::importers::onnx
