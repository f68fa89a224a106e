#include "relay_lite/import/tflite/int16_tables.hpp"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <algorithm>
#include <cmath>

#include "relay_lite/import/tflite/fixed_point.hpp"

namespace tilewright::importers::tflite {
namespace {

using ops::BinaryKind;

/// One, as a 16-bit fraction.
constexpr int kOne = 1 << 15;

/// The input's scale, if it is 16-bit and the output is a 16-bit fraction, both with no zero point.
std::optional<double> input_scale(const Call& call) {
  const auto is_plain = [](const std::optional<Quantization>& quantization) {
    return quantization && quantization->zero_point.type() == TensorType{DType::Int16, {}} &&
           fixed_integer(quantization->zero_point) == 0;
  };
  const std::optional<Quantization> input = call.quantization(0), output = call.output_quantization();
  if (!is_plain(input) || !is_plain(output) || !(std::abs(fixed_number(output->scale) * kOne - 1) < 1e-3))
    return std::nullopt;
  const double scale = fixed_number(input->scale);
  return scale > 0 && scale < 1 ? std::optional(scale) : std::nullopt;
}

/// Looks every input up in a table of all 65,536 results.
Term tabulated(const Call& call, const std::function<int16_t(int16_t)>& function) {
  std::vector<int16_t> results;
  for (int input = -kOne; input < kOne; ++input) results.push_back(function(static_cast<int16_t>(input)));
  return gather(call.builder().table(Tensor::from({std::ssize(results)}, results)),
                cast(call.stored(0), DType::Int32) + kOne, 0);
}

/// Tanh from the logistic function at steps of 1/24, joined by straight lines.
int16_t interpolated_tanh(int16_t input, double scale) {
  // The input goes to units of 1/12288, by a factor of 15 bits.
  int shift = 0;
  double factor = scale * 12288;
  for (; factor <= (kOne - 1) / 2.0 && shift <= 30; ++shift) factor *= 2;
  const int64_t position = (input * static_cast<int64_t>(factor) + (int64_t{1} << shift >> 1)) >> shift;
  const auto curve = [](double index) { return 65536 / (1 + std::exp(-index / 24)); };
  // Each knot is moved to halve the error in the middle of its piece.
  const auto knot = [&](double index) {
    return std::round(curve(index) + (curve(index + 0.5) - (curve(index) + curve(index + 1)) / 2) / 2);
  };
  const double place = static_cast<double>(std::abs(position)) / 256, index = std::floor(place);
  const double logistic = index >= 255 ? 65535 : std::lerp(knot(index), knot(index + 1), place - index);
  return static_cast<int16_t>(std::copysign(std::min(std::round(logistic), 65535.0) - kOne, position));
}

Term shifted_right(Term x, const Operand& bits) { return binary(BinaryKind::ShiftRight, x, bits); }

/// `function` from `low` to `high` as a 16-bit fraction, in 512 straight pieces over the int16 range of `x`.
/// Each knot is moved to halve the error in the middle of its piece.
Term piecewise_linear(Term x, double (*function)(double), double low, double high) {
  constexpr int kPieces = 512, kBits = 7;
  const auto at = [&](double piece) { return function(low + piece * (high - low) / kPieces) * kOne; };
  std::vector<int32_t> knots;
  for (int piece = 0; piece <= kPieces; ++piece) {
    const double middle = std::round((std::round(at(piece)) + at(piece + 1)) / 2);
    const double error = piece < kPieces ? middle - std::round(at(piece + 0.5)) : 0;
    knots.push_back(
        static_cast<int32_t>(std::min<double>(std::round(at(piece)) - std::round(error / 2), kOne - 1)));
  }
  const Term table = x.builder().table(Tensor::from({kPieces + 1}, knots));
  const Term place = clip(x, -kOne, kOne - 1) + kOne;
  const Term piece = clip(shifted_right(place, kBits), 0, kPieces - 1);
  const Term start = gather(table, piece, 0);
  const Term rise =
      (gather(slice(table, 0, 1, kEnd), piece, 0) - start) * binary(BinaryKind::And, place, (1 << kBits) - 1);
  return start + shifted_right(rise + (1 << (kBits - 1)), kBits);
}

}  // namespace

Term int16_curve(const Call& call, ops::UnaryKind kind) {
  using gemmlowp::FixedPoint;
  const std::optional<double> scale = input_scale(call);
  if (!scale) return {};
  const auto is_near = [&](double power) { return std::abs(std::log2(*scale / power)) < 1e-3; };
  if (kind == ops::UnaryKind::Sigmoid) {
    // At other scales TFLite is within a step of the true function.
    if (!is_near(0x1p-12)) return {};
    return tabulated(call,
                     [](int16_t x) { return gemmlowp::logistic(FixedPoint<int16_t, 3>::FromRaw(x)).raw(); });
  }
  if (!is_near(0x1p-12) && !is_near(0x1p-11))
    return tabulated(call, [&](int16_t x) { return interpolated_tanh(x, *scale); });
  return tabulated(call, [factor = is_near(0x1p-11) ? 2 : 1](int16_t x) {
    const auto input = static_cast<int16_t>(std::clamp(x * factor, -kOne, kOne - 1));
    return gemmlowp::tanh(FixedPoint<int16_t, 3>::FromRaw(input)).raw();
  });
}

Term int16_softmax(const Call& call, double beta) {
  const std::optional<double> scale = input_scale(call);
  if (!scale) return {};
  // The exponentials of -10 to 0 span the 16 bits.
  const Term x = cast(call.stored(0), DType::Int32);
  const Term below = rescale(x - reduce(ops::ReduceKind::Max, x, {-1}), {*scale * beta / (10.0 / 65535)});
  const Term powers =
      piecewise_linear(below + (kOne - 1), [](double value) { return std::exp(value); }, -10, 0);

  // Their sum is 2^exponent * (1 + fraction), and a second table gives 1 / (1 + fraction).
  const Term total = sum(powers, {-1});
  const Term steps = binary(BinaryKind::ShiftLeft, 2, iota(call.builder(), 30));
  const Term exponent = sum(cast(less_equal(steps, total), DType::Int32), {-1});
  const Term leading =
      binary(BinaryKind::ShiftLeft, cast(total, DType::Int64), cast(30 - exponent, DType::Int64));
  const Term fraction = cast(shifted_right(leading + (1 << 13), 14), DType::Int32) - 3 * kOne;
  const Term reciprocal = piecewise_linear(fraction, [](double value) { return 1 / (1 + value); }, 0, 1);
  const Term half = binary(BinaryKind::ShiftLeft, 1, exponent - 1);
  return cast(clip(shifted_right(powers * reciprocal + half, exponent), 0, kOne - 1), DType::Int16);
}

}  // namespace tilewright::importers::tflite
