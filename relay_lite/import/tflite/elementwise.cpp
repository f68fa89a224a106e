#include <algorithm>
#include <cmath>

#include "relay_lite/import/tflite/fixed_point.hpp"
#include "relay_lite/import/tflite/int16_tables.hpp"

namespace tilewright::importers::tflite {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

template <UnaryKind Kind>
Results convert_unary(const Call& call) {
  return unary(Kind, call[0]);
}

template <UnaryKind Kind>
Results convert_curve(const Call& call) {
  const Term exact = int16_curve(call, Kind);
  return exact ? exact : unary(Kind, call[0]);
}

template <BinaryKind Kind>
Results convert_binary(const Call& call) {
  return binary(Kind, call[0], call[1]);
}

template <BinaryKind Kind, typename Options>
Results convert_fused(const Call& call) {
  const auto activation = call.options<Options>().activation();
  const Term exact = fixed_point_binary(call, Kind, activation);
  return exact ? exact : activate(binary(Kind, call[0], call[1]), activation);
}

Results convert_add_n(const Call& call) {
  Term total = call[0];
  for (size_t input = 1; input < call.input_count(); ++input) total = total + call[input];
  return total;
}

Results convert_floor_div(const Call& call) {
  if (is_float(call[0].dtype())) return floor(call[0] / call[1]);
  return (call[0] - binary(BinaryKind::Mod, call[0], call[1])) / call[1];
}

/// The distance is clamped to the width, so a negative value keeps its sign.
Results convert_right_shift(const Call& call) {
  const auto longest = static_cast<double>(8 * size_of(call[0].dtype()) - 1);
  return binary(BinaryKind::ShiftRight, call[0], clip(call[1], 0, longest));
}

/// The first SELECT takes a vector of conditions over the first axis.
Results convert_select(const Call& call) {
  return select(align(call[0], 0, call[1].rank()), call[1], call[2]);
}

/// Rounds to the grid that a quantised tensor would have, with zero on that grid.
Results convert_fake_quant(const Call& call) {
  const auto& options = call.options<schema::FakeQuantOptions>();
  if (options.bits() < 2 || options.bits() > 16 || !(options.min() < options.max()))
    throw InputError("cannot quantise {} to {} in {} bits", options.min(), options.max(), options.bits());
  const double steps = (1 << options.bits()) - (options.narrow_range() ? 2 : 1);
  const double scale = (options.max() - options.min()) / steps;
  const double zero =
      std::clamp(std::round(static_cast<float>(-options.min() / scale)), 0.0F, static_cast<float>(steps));
  return (clip(floor(call[0] / scale + (zero + 0.5)), 0, steps) - zero) * scale;
}

}  // namespace

Operators elementwise_operators() {
  using C = const Call&;
  // The output's declared type does the work of these.
  const auto keep = [](C c) -> Results { return c[0]; };
  return {
      {"ABS", convert_unary<UnaryKind::Abs>},
      {"CEIL", convert_unary<UnaryKind::Ceil>},
      {"COS", convert_unary<UnaryKind::Cos>},
      {"EXP", convert_unary<UnaryKind::Exp>},
      {"FLOOR", convert_unary<UnaryKind::Floor>},
      {"LOG", convert_unary<UnaryKind::Log>},
      {"NEG", convert_unary<UnaryKind::Neg>},
      {"ROUND", convert_unary<UnaryKind::Round>},
      {"SIGN", convert_unary<UnaryKind::Sign>},
      {"SIN", convert_unary<UnaryKind::Sin>},
      {"SQRT", convert_unary<UnaryKind::Sqrt>},
      {"TANH", convert_curve<UnaryKind::Tanh>},
      {"LOGISTIC", convert_curve<UnaryKind::Sigmoid>},
      {"LOGICAL_NOT", convert_unary<UnaryKind::Not>},
      {"MAXIMUM", convert_binary<BinaryKind::Max>},
      {"MINIMUM", convert_binary<BinaryKind::Min>},
      {"EQUAL", convert_binary<BinaryKind::Equal>},
      {"LESS", convert_binary<BinaryKind::Less>},
      {"LESS_EQUAL", convert_binary<BinaryKind::LessEqual>},
      {"LOGICAL_AND", convert_binary<BinaryKind::And>},
      {"LOGICAL_OR", convert_binary<BinaryKind::Or>},
      {"BITWISE_XOR", convert_binary<BinaryKind::Xor>},
      {"FLOOR_MOD", convert_binary<BinaryKind::Mod>},
      {"RIGHT_SHIFT", convert_right_shift},
      {"ADD", convert_fused<BinaryKind::Add, schema::AddOptions>},
      {"SUB", convert_fused<BinaryKind::Sub, schema::SubOptions>},
      {"MUL", convert_fused<BinaryKind::Mul, schema::MulOptions>},
      {"DIV", convert_fused<BinaryKind::Div, schema::DivOptions>},
      {"ADD_N", convert_add_n},
      {"ATAN2", [](C c) -> Results { return atan2(c[0], c[1]); }},
      {"CAST", [](C c) -> Results { return cast(c.stored(0), c.output_dtype()); }},
      {"COMPLEX_ABS", [](C c) -> Results { return sqrt(c[0] * c[0] + c.imaginary(0) * c.imaginary(0)); }},
      {"DENSIFY", [](C c) -> Results { return c.stored(0); }},
      {"DEQUANTIZE", keep},
      {"ELU", [](C c) -> Results { return elu(c[0]); }},
      {"FAKE_QUANT", convert_fake_quant},
      {"FLOOR_DIV", convert_floor_div},
      {"GELU", [](C c) -> Results { return gelu(c[0], c.options<schema::GeluOptions>().approximate()); }},
      {"GREATER", [](C c) -> Results { return less(c[1], c[0]); }},
      {"GREATER_EQUAL", [](C c) -> Results { return less_equal(c[1], c[0]); }},
      {"HARD_SWISH", [](C c) -> Results { return hard_swish(c[0]); }},
      {"IMAG", [](C c) -> Results { return c.imaginary(0); }},
      {"LEAKY_RELU",
       [](C c) -> Results { return leaky_relu(c[0], c.options<schema::LeakyReluOptions>().alpha()); }},
      {"NOT_EQUAL", [](C c) -> Results { return ~equal(c[0], c[1]); }},
      {"POW", [](C c) -> Results { return power(c[0], c[1]); }},
      {"PRELU", [](C c) -> Results { return leaky_relu(c[0], c[1]); }},
      {"QUANTIZE", keep},
      {"REAL", keep},
      {"RELU", [](C c) -> Results { return relu(c[0]); }},
      {"RELU6", [](C c) -> Results { return clip(c[0], 0, 6); }},
      {"RELU_0_TO_1", [](C c) -> Results { return clip(c[0], 0, 1); }},
      {"RELU_N1_TO_1", [](C c) -> Results { return clip(c[0], -1, 1); }},
      {"RSQRT", [](C c) -> Results { return 1 / sqrt(c[0]); }},
      {"SELECT", convert_select},
      {"SELECT_V2", [](C c) -> Results { return select(c[0], c[1], c[2]); }},
      {"SQUARE", [](C c) -> Results { return power(c[0], 2); }},
      {"SQUARED_DIFFERENCE", [](C c) -> Results { return power(c[0] - c[1], 2); }},
  };
}

}  // namespace tilewright::importers::tflite
