#include "relay_lite/import/tflite/fixed_point.hpp"

#include <algorithm>
#include <cmath>

namespace tilewright::importers::tflite {
namespace {

using ops::BinaryKind;

/// A sum's operands are first given this many bits of fraction.
constexpr int kHeadroomBits = 20;
constexpr double kSumHeadroom = 1 << kHeadroomBits;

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

/// Adds the output's zero point, and clamps to the activation's range.
Term store(const Call& call, Term x, int activation) {
  const Term bounds = call.builder().constant(Tensor::from<float>({2}, {-1e30F, 1e30F}));
  const Term range = cast(call.as_output(activate(bounds, activation)), DType::Int32);
  const Term zero_point = call.output_quantization()->zero_point;
  return cast(clip(x + cast(zero_point, DType::Int32), pick(range, 0, 0), pick(range, 0, 1)),
              zero_point.dtype());
}

bool is_clamp(int activation) { return activation <= 3; }

/// Whether the output keeps no value below its zero point, as after a ReLU.
bool drops_negatives(const Call& call, int activation) {
  const Term lowest = call.as_output(activate(call.builder().scalar(-1e30), activation));
  return fixed_integer(lowest) >= fixed_integer(call.output_quantization()->zero_point);
}

/// Each factor is a 31-bit fraction, to be divided by a power of two.
struct Multipliers {
  explicit Multipliers(const std::vector<double>& factors) {
    for (const double factor : factors) {
      if (!(factor >= 0 && factor < 1e9)) throw InputError("the scales give the factor {}", factor);
      int exponent = 0;
      const int64_t fraction = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
      fractions.push_back(exponent < -31 ? 0 : fraction << std::max(exponent, 0));
      shifts.push_back(exponent < -31 ? 0 : std::max(-exponent, 0));
    }
  }

  Integers fractions, shifts;
};

Term per_channel(GraphBuilder& builder, const Integers& values) {
  return reshape(builder.integers(values), values.size() == 1 ? Shape() : Shape{-1});
}

/// Rounds half away from zero. Without `keeps_negatives`, a negative result may be one too high.
Term shifted(Term x, const Integers& shifts, bool keeps_negatives) {
  if (std::ranges::max(shifts) == 0) return x;
  const Term shift = per_channel(x.builder(), shifts);
  const Term half = cast(binary(BinaryKind::ShiftLeft, 1, shift) / 2, DType::Int32);
  // The sign, spread over all bits, is -1 or 0.
  const Term nudge = !keeps_negatives               ? half
                     : std::ranges::min(shifts) > 0 ? binary(BinaryKind::ShiftRight, x, 31) + half
                                                    : select(less(x, 0), maximum(half - 1, 0), half);
  return binary(BinaryKind::ShiftRight, x + nudge, cast(shift, DType::Int32));
}

/// rescale(x * kSumHeadroom) for the 9 bits of an operand of a sum and a factor of at most a half. That needs
/// no 64 bits.
Term rescale_operand(Term x, double factor) {
  constexpr int kLowBits = 31 - kHeadroomBits;
  const Multipliers multiplier({factor});
  const auto upper = static_cast<double>(multiplier.fractions[0] >> kLowBits),
             lower = static_cast<double>(multiplier.fractions[0] % (1 << kLowBits));
  const Term high =
      lower == 0 ? x * upper
                 : x * upper + binary(BinaryKind::ShiftRight, x * lower + (1 << (kLowBits - 1)), kLowBits);
  return shifted(high, multiplier.shifts, true);
}

double float_product(double a, double b) { return static_cast<float>(a * b); }

}  // namespace

// The product with the fraction rounds half up.
Term rescale(Term x, const std::vector<double>& factors, bool keeps_negatives) {
  const Multipliers multipliers(factors);
  const Term product = cast(x, DType::Int64) * per_channel(x.builder(), multipliers.fractions);
  return shifted(cast(binary(BinaryKind::ShiftRight, product + (1 << 30), 31), DType::Int32),
                 multipliers.shifts, keeps_negatives);
}

Term fixed_point_linear(const Call& call, const LinearInputs& inputs, int activation,
                        const LinearLayer& layer) {
  const std::optional<double> scale = output_scale(call);
  if (!scale || !is_clamp(activation)) return {};
  const std::optional<Operand8> data = operand(call, inputs.data);
  const std::optional<Operand8> weights = data ? operand(call, inputs.weights) : std::nullopt;
  const Term bias = call.has(inputs.bias) ? call.stored(inputs.bias) : Term();
  if (!data || !weights || data->scales.size() != 1 || (bias && bias.dtype() != DType::Int32)) return {};
  const bool unsigned_model = call.stored(inputs.data).dtype() == DType::UInt8;
  std::vector<double> factors = weights->scales;
  for (double& factor : factors)
    factor = (unsigned_model ? float_product(data->scales[0], factor) : data->scales[0] * factor) / *scale;
  return store(
      call,
      rescale(layer(data->integers, weights->integers, bias), factors, !drops_negatives(call, activation)),
      activation);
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
    return rescale_operand(cast(x.integers, DType::Int32), x.scales[0] / common);
  };
  return store(call,
               rescale(binary(kind, aligned(*a), aligned(*b)), {common / (kSumHeadroom * *scale)},
                       !drops_negatives(call, activation)),
               activation);
}

}  // namespace tilewright::importers::tflite
