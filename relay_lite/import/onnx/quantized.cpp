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
    return gather(parameter, iota(call.builder(), x.extent(axis), DType::Int64) / static_cast<double>(block),
                  axis);
  };
  const Quantization stored = parameters(call, 1, dtype);
  return {spread(stored.scale), spread(stored.zero_point)};
}

Outputs convert_quantize(const Call& call) {
  Quantization quantization = linear_parameters(call, call.dtype("output_dtype", DType::UInt8));
  quantization.scale = cast(quantization.scale, call.dtype("precision", quantization.scale.dtype()));
  return quantize(call[0], quantization);
}

Outputs convert_dequantize(const Call& call) {
  const Term real = dequantize(call[0], linear_parameters(call, call[0].dtype()));
  return cast(real, call.dtype("output_dtype", real.dtype()));
}

Outputs convert_dynamic_quantize(const Call& call) {
  const Term x = call[0];
  const Integers axes = axis_range(0, x.rank());
  const Term lowest = minimum(reduce(ops::ReduceKind::Min, x, axes, false), 0);
  const Term span = maximum(reduce(ops::ReduceKind::Max, x, axes, false), 0) - lowest;
  const Term scale = select(equal(span, 0), 1, span / 255);
  const Term zero_point = cast(unary(ops::UnaryKind::Round, -lowest / scale), DType::UInt8);
  return Terms{quantize(x, {scale, zero_point}), scale, zero_point};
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
      call.integer("opset") >= 13 ? softmax(x, axis) : reshape(softmax(flatten(x, axis), 1), x.shape()));
}

}  // namespace

Operators quantized_operators() {
  using C = const Call&;
  constexpr std::string_view kWidths = "8-, 16- and 32-bit integers";
  return {
      {"ConvInteger", convert_conv_integer},
      {"DequantizeLinear", convert_dequantize, kWidths},
      {"DynamicQuantizeLinear", convert_dynamic_quantize},
      {"MatMulInteger", convert_matmul_integer},
      {"QLinearConv", convert_linear_conv},
      {"QLinearMatMul",
       [](C c) -> Outputs { return result(c, 6, matmul(operand(c, 0, -2), operand(c, 3, -1))); }},
      {"QuantizeLinear", convert_quantize, kWidths},
      {"com.microsoft.DequantizeLinear", convert_dequantize, kWidths},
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
