// Convolutions, products, pools, reductions and resizing.
#include <algorithm>

#include "relay_lite/import/fourier.hpp"
#include "relay_lite/import/tflite/fixed_point.hpp"
#include "relay_lite/import/tflite/int16_tables.hpp"

namespace tilewright::importers::tflite {
namespace {

using ops::ReduceKind;

template <typename Options>
Window window_of(const Options& options) {
  Window window = {.strides = {options.stride_h(), options.stride_w()},
                   .padding = options.padding() == 0 ? Padding::SameUpper : Padding::Explicit};
  if constexpr (requires { options.dilation_h(); })
    window.dilations = {options.dilation_h(), options.dilation_w()};
  return window;
}

Term linear(const Call& call, int activation, const LinearLayer& layer, const LinearInputs& inputs = {}) {
  const LinearLayer with_flat_bias = [&](Term x, Term weights, Term bias) {
    return layer(x, weights, bias && bias.shape() != Shape{0} ? reshape(bias, {-1}) : Term());
  };
  if (const Term exact = fixed_point_linear(call, inputs, activation, with_flat_bias)) return exact;
  return activate(with_flat_bias(call[inputs.data], call[inputs.weights], call.optional(inputs.bias)),
                  activation);
}

/// `order` makes the weights [outputs, inputs, window...].
Term convolve(const Call& call, const Integers& order, Window window, int activation) {
  return linear(call, activation, [&](Term x, Term weights, Term bias) {
    weights = transpose(weights, order);
    window.groups = std::max<int64_t>(x.extent(-1) / std::max<int64_t>(weights.extent(1), 1), 1);
    return channels_last(conv(channels_first(x), weights, bias, window));
  });
}

Results convert_conv(const Call& call) {
  const auto& options = call.options<schema::Conv2DOptions>();
  return convolve(call, {0, 3, 1, 2}, window_of(options), options.activation());
}

Results convert_depthwise(const Call& call) {
  const auto& options = call.options<schema::DepthwiseConv2DOptions>();
  return convolve(call, {3, 0, 1, 2}, window_of(options), options.activation());
}

Results convert_conv3d(const Call& call) {
  const auto& options = call.options<schema::Conv3DOptions>();
  Window window = window_of(options);
  window.strides.insert(window.strides.begin(), options.stride_d());
  window.dilations.insert(window.dilations.begin(), options.dilation_d());
  return convolve(call, {4, 3, 0, 1, 2}, window, options.activation());
}

/// The pads are those of the forward convolution from the output's shape.
Term convolve_transposed(const Call& call, Term x, Term weights, Term bias) {
  const auto& options = call.options<schema::TransposeConvOptions>();
  const Sizes shape = known_sizes(call.stored(0));
  x = channels_first(x);
  weights = transpose(weights, {3, 0, 1, 2});
  if (shape.size() != 4 || !is_static(shape.most()))
    throw InputError("the output cannot have the shape {}", to_string(shape));
  const Term output =
      call.builder().parameter(TensorType::of(x.dtype(), {shape[0], shape[3], shape[1], shape[2]}));
  const Integers extents = {weights.extent(2), weights.extent(3)};
  if (max_pool(output, extents, window_of(options)).sizes() !=
      Sizes{x.size(0), weights.size(1), x.size(2), x.size(3)})
    throw InputError("the output shape {} does not suit the input {}", to_string(shape),
                     to_string(call[2].shape()));
  const ops::Sliding forward = resolve(window_of(options), output, extents);
  Window window = {.strides = forward.strides, .pads = forward.pads_begin};
  for (int axis = 0; axis < 2; ++axis)
    window.pads.push_back((x.size(axis + 2) - 1) * forward.strides[axis] + extents[axis] -
                          forward.pads_begin[axis] - shape[axis + 1]);
  return channels_last(conv_transpose(x, weights, bias, window));
}

Results convert_transpose_conv(const Call& call) {
  return linear(call, call.options<schema::TransposeConvOptions>().activation(),
                std::bind_front(convolve_transposed, call), {2, 1, 3});
}

Results convert_fully_connected(const Call& call) {
  const auto& options = call.options<schema::FullyConnectedOptions>();
  if (options.weights_format() != 0) throw InputError("shuffled weights are unsupported");
  if (options.quantization_spec() && options.quantization_spec()->size() > 0)
    throw InputError("a quantisation of the operator's own is unsupported");
  return linear(call, options.activation(), [&](Term x, Term weights, Term bias) {
    return matmul(options.keep_axes() ? x : reshape(x, {-1, weights.extent(1)}), transpose(weights, {1, 0}),
                  bias);
  });
}

Results convert_batch_matmul(const Call& call) {
  const auto& options = call.options<schema::BatchMatMulOptions>();
  return matmul(options.adjoint_a() ? move_axis(call[0], -1, -2) : call[0],
                options.adjoint_b() ? move_axis(call[1], -1, -2) : call[1]);
}

Term pooled(const Call& call, ops::PoolKind kind, Term x) {
  const auto& options = call.options<schema::Pool2DOptions>();
  return channels_last(
      pool(kind, channels_first(x), {options.filter_h(), options.filter_w()}, window_of(options)));
}

Term activate_pool(const Call& call, Term x) {
  return activate(x, call.options<schema::Pool2DOptions>().activation());
}

/// Quantised values are averaged as they are stored, and halves go away from zero.
Results convert_average_pool(const Call& call) {
  const std::optional<Quantization> quantization = call.quantization(0);
  if (!quantization) return activate_pool(call, pooled(call, ops::PoolKind::Average, call[0]));
  const Term average = pooled(call, ops::PoolKind::Average, cast(call.stored(0), DType::Float32));
  // A little more than a half, so that a half which float32 has rounded down still counts. The cast
  // truncates.
  const Term rounded = cast(average + unary(ops::UnaryKind::Sign, average) * 0.50005, call.stored(0).dtype());
  return activate_pool(call, dequantize(rounded, *quantization));
}

Results convert_max_pool(const Call& call) {
  const bool plain = call.options<schema::Pool2DOptions>().activation() == 0;
  return activate_pool(call, pooled(call, ops::PoolKind::Max, plain ? call.stored(0) : call[0]));
}

template <ReduceKind Kind>
Results convert_reduce(const Call& call) {
  return reduce(Kind, call[0], fixed_integers(call.stored(1)),
                call.options<schema::ReducerOptions>().keep_axes());
}

template <bool Largest>
Results convert_arg_reduce(const Call& call) {
  const int64_t axis = call.stored(0).axis(fixed_integer(call.stored(1)));
  return squeeze(call.builder().add(ops::ArgReduce{axis, Largest}, {call.stored(0)}), {axis});
}

Results convert_cumsum(const Call& call) {
  const auto& options = call.options<schema::CumsumOptions>();
  return cumulate(call[0], fixed_integer(call.stored(1)),
                  {.exclusive = options.exclusive(), .reverse = options.reverse()});
}

Results convert_l2_norm(const Call& call) {
  return activate(call[0] / maximum(sqrt(sum(power(call[0], 2), {-1})), 1e-6),
                  call.options<schema::L2NormOptions>().activation());
}

Results convert_lrn(const Call& call) {
  const auto& options = call.options<schema::LocalResponseNormalizationOptions>();
  return channels_last(local_response_norm(channels_first(call[0]), options.radius(), options.radius(),
                                           options.bias(), options.alpha(), options.beta()));
}

Sizes resized_extents(const Call& call) {
  Sizes extents = known_sizes(call.stored(1));
  if (extents.size() != 2 || call.stored(0).rank() != 4 || std::ranges::min(extents.most()) < 1)
    throw InputError("cannot resize {} to {}", to_string(call.stored(0).type()), to_string(extents));
  return extents;
}

/// The oldest files give the size in the options.
Results convert_resize_bilinear(const Call& call) {
  const auto& options = call.options<schema::ResizeBilinearOptions>();
  const Sizes extents = call.has(1) ? resized_extents(call) : Sizes{options.height(), options.width()};
  const Coordinates coordinates =
      options.align_corners() ? Coordinates::AlignCorners
                              : (options.half_pixel() ? Coordinates::HalfPixel : Coordinates::Asymmetric);
  return resize(call[0], {{1, extents[0]}, {2, extents[1]}}, {Interpolation::Linear, coordinates});
}

/// The positions are worked out in float32, step by step as TFLite does, since rounding decides among
/// neighbours.
Results convert_resize_nearest(const Call& call) {
  const auto& options = call.options<schema::ResizeNearestNeighborOptions>();
  const Sizes extents = resized_extents(call);
  Term x = call.stored(0);
  for (int64_t axis = 1; axis <= 2; ++axis) {
    const Size from = x.size(axis), &to = extents[axis - 1];
    const auto real = [&](const Size& size) { return call.builder().number(size, DType::Float32); };
    const Term step = options.align_corners() ? real(from - 1) / real(max(to - 1, 1)) : real(from) / real(to);
    const Term positions =
        (iota(call.builder(), to, DType::Float32) + (options.half_pixel() ? 0.5 : 0)) * step;
    Term indices = cast(positions, DType::Int32);
    if (options.align_corners())
      indices = indices + cast(less_equal(0.5, positions - floor(positions)), DType::Int32);
    indices = minimum(indices, call.builder().number(from - 1, DType::Int32));
    x = indices.is_constant() ? gather(x, indices, axis)
                              : call.builder().add(ops::Gather{axis, true}, {x, indices});
  }
  return x;
}

Results convert_rfft(const Call& call) {
  const Integers lengths = fixed_integers(call.stored(1));
  if (lengths.size() != 2) throw InputError("expected 2 lengths, got {}", lengths.size());
  Term spectrum = fourier_transform(unsqueeze(call[0], {-1}), lengths[1], lengths[1] / 2 + 1);
  if (lengths[0] != 1 || spectrum.extent(-3) != 1)
    spectrum = move_axis(fourier_transform(move_axis(spectrum, -3, -2), lengths[0], lengths[0]), -2, -3);
  return {pick(spectrum, -1, 0), pick(spectrum, -1, 1)};
}

Results convert_softmax(const Call& call) {
  const double beta = call.options<schema::SoftmaxOptions>().beta();
  const Term exact = int16_softmax(call, beta);
  return exact ? exact : softmax(call[0] * beta);
}

}  // namespace

Operators layer_operators() {
  using C = const Call&;
  return {
      {"ARG_MAX", convert_arg_reduce<true>},
      {"ARG_MIN", convert_arg_reduce<false>},
      {"AVERAGE_POOL_2D", convert_average_pool},
      {"BATCH_MATMUL", convert_batch_matmul},
      {"CONV_2D", convert_conv},
      {"CONV_3D", convert_conv3d},
      {"CUMSUM", convert_cumsum},
      {"DEPTHWISE_CONV_2D", convert_depthwise},
      {"FULLY_CONNECTED", convert_fully_connected},
      {"L2_NORMALIZATION", convert_l2_norm},
      {"L2_POOL_2D",
       [](C c) -> Results {
         return activate_pool(c, sqrt(pooled(c, ops::PoolKind::Average, power(c[0], 2))));
       }},
      {"LOCAL_RESPONSE_NORMALIZATION", convert_lrn},
      {"LOG_SOFTMAX", [](C c) -> Results { return log_softmax(c[0]); }},
      {"MAX_POOL_2D", convert_max_pool},
      {"MEAN", convert_reduce<ReduceKind::Mean>},
      {"REDUCE_ALL", convert_reduce<ReduceKind::Min>},
      {"REDUCE_ANY", convert_reduce<ReduceKind::Max>},
      {"REDUCE_MAX", convert_reduce<ReduceKind::Max>},
      {"REDUCE_MIN", convert_reduce<ReduceKind::Min>},
      {"REDUCE_PROD", convert_reduce<ReduceKind::Product>},
      {"RESIZE_BILINEAR", convert_resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", convert_resize_nearest},
      {"RFFT2D", convert_rfft,
       "Up to 4,096 points. The result may be rearranged, and must end in COMPLEX_ABS, REAL or IMAG"},
      {"SOFTMAX", convert_softmax},
      {"SUM", convert_reduce<ReduceKind::Sum>},
      {"TRANSPOSE_CONV", convert_transpose_conv},
  };
}

}  // namespace tilewright::importers::tflite
