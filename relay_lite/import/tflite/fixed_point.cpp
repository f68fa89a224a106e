#include "relay_lite/import/tflite/fixed_point.hpp"

#include <algorithm>
#include <cmath>

namespace tilewright::importers::tflite {
namespace {

using ops::BinaryKind;

/// A sum's operands are first given this many bits of fraction.
constexpr double kSumHeadroom = 1 << 20;

struct Operand8 {
  Term integers;
  std::vector<double> scales;
};

std::optional<Operand8> operand(const Call& call, size_t input) {
  const Term stored = call.stored(input);
  const std::optional<Quantization> quantization = call.quantization(input);
  if (!quantization || size_of(stored.dtype()) != 1) return std::nullopt;
  return Operand8{centered_integers(stored, quantization->zero_point),
                  fixed_value(quantization->scale).to_doubles()};
}

std::optional<double> output_scale(const Call& call) {
  const std::optional<Quantization> quantization = call.output_quantization();
  if (!quantization || size_of(quantization->zero_point.dtype()) != 1) return std::nullopt;
  return fixed_number(quantization->scale);
}

/// Multiplies int32 values by real factors, one for all or one a channel. Each factor is a 31-bit fraction
/// and a power of two; the product with the fraction rounds half up, and the division by the power half away
/// from zero.
Term rescale(Term x, const std::vector<double>& factors) {
  Integers fractions, shifts;
  for (const double factor : factors) {
    if (!(factor >= 0 && factor < 1e9)) throw InputError("the scales give the factor {}", factor);
    int exponent = 0;
    const int64_t fraction = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
    fractions.push_back(exponent < -31 ? 0 : fraction << std::max(exponent, 0));
    shifts.push_back(exponent < -31 ? 0 : std::max(-exponent, 0));
  }
  const auto per_channel = [&](const Integers& values) {
    return reshape(x.builder().integers(values), values.size() == 1 ? Shape() : Shape{-1});
  };
  const Term high =
      cast(binary(BinaryKind::ShiftRight, cast(x, DType::Int64) * per_channel(fractions) + (1 << 30), 31),
           DType::Int32);
  const Term shift = per_channel(shifts);
  const Term half = cast(binary(BinaryKind::ShiftLeft, 1, shift) / 2, DType::Int32);
  return binary(BinaryKind::ShiftRight, high + select(less(high, 0), maximum(half - 1, 0), half),
                cast(shift, DType::Int32));
}

/// Adds the output's zero point, and clamps to the activation's range.
Term store(const Call& call, Term x, int activation) {
  const Term bounds = call.builder().constant(Tensor::from<float>({2}, {-1e30F, 1e30F}));
  const Term range = cast(call.as_output(activate(bounds, activation)), DType::Int32);
  const Term zero_point = call.output_quantization()->zero_point;
  return cast(clip(x + cast(zero_point, DType::Int32), pick(range, 0, 0), pick(range, 0, 1)),
              zero_point.dtype());
}

bool is_clamp(int activation) { return activation <= 3; }

double float_product(double a, double b) { return static_cast<float>(a * b); }

}  // namespace

Term fixed_point_linear(const Call& call, const LinearInputs& inputs, int activation,
                        const LinearLayer& layer) {
  const std::optional<double> scale = output_scale(call);
  if (!scale || !is_clamp(activation)) return {};
  const std::optional<Operand8> data = operand(call, inputs.data);
  const std::optional<Operand8> weights = operand(call, inputs.weights);
  const Term bias = call.has(inputs.bias) ? call.stored(inputs.bias) : Term();
  if (!data || !weights || data->scales.size() != 1 || (bias && bias.dtype() != DType::Int32)) return {};
  const bool unsigned_model = call.stored(inputs.data).dtype() == DType::UInt8;
  std::vector<double> factors = weights->scales;
  for (double& factor : factors)
    factor = (unsigned_model ? float_product(data->scales[0], factor) : data->scales[0] * factor) / *scale;
  return store(call, rescale(layer(data->integers, weights->integers, bias), factors), activation);
}

Term fixed_point_binary(const Call& call, BinaryKind kind, int activation) {
  const std::optional<double> scale = output_scale(call);
  if (!scale || !is_clamp(activation) || kind == BinaryKind::Div) return {};
  const std::optional<Operand8> a = operand(call, 0);
  const std::optional<Operand8> b = operand(call, 1);
  if (!a || !b || a->scales.size() != 1 || b->scales.size() != 1) return {};
  if (kind == BinaryKind::Mul) {
    const Term product = cast(a->integers, DType::Int32) * cast(b->integers, DType::Int32);
    return store(call,
                 rescale(product, {static_cast<float>(float_product(a->scales[0], b->scales[0]) / *scale)}),
                 activation);
  }
  const double common = 2 * std::max(a->scales[0], b->scales[0]);
  const auto aligned = [&](const Operand8& x) {
    return rescale(cast(x.integers, DType::Int32) * kSumHeadroom, {x.scales[0] / common});
  };
  return store(call, rescale(binary(kind, aligned(*a), aligned(*b)), {common / (kSumHeadroom * *scale)}),
               activation);
}

}  // namespace tilewright::importers::tflite
