#include <limits>

#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

template <UnaryKind Kind>
Outputs convert_unary(const Call& call) {
  return unary(Kind, call[0]);
}

/// Before opset 7, `axis` says where the second operand's axes start among the first's.
Term second_operand(const Call& call) {
  if (call.opset() >= 7 || !call.flag("broadcast") || !call.has("axis")) return call[1];
  return align(call[1], call[0].axis(call.integer("axis")), call[0].rank());
}

template <BinaryKind Kind>
Outputs convert_binary(const Call& call) {
  return binary(Kind, call[0], second_operand(call));
}

Term combine_all(BinaryKind kind, const Call& call) {
  Term result = call[0];
  for (const Term& operand : call.inputs(1)) result = binary(kind, result, operand);
  return result;
}

Outputs convert_clip(const Call& call) {
  Term x = call[0];
  if (call.opset() < 11) {
    if (!call.has("min") && !call.has("max")) return x;
    const double largest = std::numeric_limits<float>::max();
    return clip(x, call.number("min", -largest), call.number("max", largest));
  }
  if (const Term lowest = call.optional(1)) x = maximum(x, reshape(lowest, {}));
  if (const Term highest = call.optional(2)) x = minimum(x, reshape(highest, {}));
  return x;
}

/// Before opset 7 a vector of slopes runs over the channels.
Outputs convert_prelu(const Call& call) {
  const bool per_channel = call.opset() < 7 && call[1].rank() == 1 && call[0].rank() > 2;
  return leaky_relu(call[0], per_channel ? align(call[1], 1, call[0].rank()) : call[1]);
}

Outputs convert_is_inf(const Call& call) {
  const Term x = call[0];
  const bool negative = call.flag("detect_negative", true);
  const bool positive = call.flag("detect_positive", true);
  if (!negative && !positive) return less(x, x);
  const Term infinite = unary(UnaryKind::IsInf, x);
  return negative && positive ? infinite : infinite & (negative ? less(x, 0) : less(0, x));
}

Outputs convert_cast(const Call& call) {
  return cast(call[0],
              call.has_text("to") ? dtype_from_name(call.text("to")) : dtype_from_code(call.integer("to")));
}

Outputs convert_bit_cast(const Call& call) {
  const DType from = call[0].dtype();
  const DType to = dtype_from_code(call.integer("to"));
  if (from != to && (is_float(from) || is_float(to) || to == DType::Bool || size_of(from) != size_of(to)))
    throw InputError("reading {} as {} is unsupported", to_string(from), to_string(to));
  return cast(call[0], to);
}

Outputs convert_dropout(const Call& call) {
  if (call.optional(2) && fixed_integer(call[2]) != 0 && !(call.optional(1) && fixed_number(call[1]) == 0))
    throw InputError("training mode is unsupported");
  if (!call.wants(1)) return call[0];
  return Terms{call[0],
               broadcast_as(call.builder().scalar(1, call.opset() < 10 ? call[0].dtype() : DType::Bool),
                            shape_of(call[0]))};
}

Outputs convert_shrink(const Call& call) {
  const Term x = is_float(call[0].dtype()) ? call[0] : cast(call[0], DType::Float32);
  const double bias = call.number("bias", 0);
  const double threshold = call.number("lambd", 0.5);
  return cast(select(less(x, -threshold), x + bias, select(less(threshold, x), x - bias, 0)),
              call[0].dtype());
}

Outputs convert_celu(const Call& call) {
  const double alpha = call.number("alpha", 1);
  return select(less(call[0], 0), (exp(call[0] / alpha) - 1) * alpha, call[0]);
}

Outputs convert_selu(const Call& call) {
  const bool first = call.opset() < 6;
  return elu(call[0], call.number("alpha", first ? 1.6732 : 1.67326319217681884765625)) *
         call.number("gamma", first ? 1.0507 : 1.05070102214813232421875);
}

/// An experimental operator of opset 1 that converters from Core ML and Caffe wrote.
Outputs convert_image_scaler(const Call& call) {
  const std::vector<double> bias = call.numbers("bias");
  const Term scaled = call[0] * call.number("scale", 1);
  if (bias.empty()) return scaled;
  return scaled + align(call.builder().table(Tensor::from({std::ssize(bias)}, bias).cast(scaled.dtype())), 1,
                        scaled.rank());
}

Term biased(const Call& call) { return call.optional(1) ? call[0] + call[1] : call[0]; }

}  // namespace

Operators elementwise_operators() {
  using C = const Call&;
  return {
      {"Abs", convert_unary<UnaryKind::Abs>},
      {"Acos", convert_unary<UnaryKind::Acos>},
      {"Acosh", convert_unary<UnaryKind::Acosh>},
      {"Asin", convert_unary<UnaryKind::Asin>},
      {"Asinh", convert_unary<UnaryKind::Asinh>},
      {"Atan", convert_unary<UnaryKind::Atan>},
      {"Atanh", convert_unary<UnaryKind::Atanh>},
      {"Ceil", convert_unary<UnaryKind::Ceil>},
      {"Cos", convert_unary<UnaryKind::Cos>},
      {"Cosh", convert_unary<UnaryKind::Cosh>},
      {"Erf", convert_unary<UnaryKind::Erf>},
      {"Exp", convert_unary<UnaryKind::Exp>},
      {"Floor", convert_unary<UnaryKind::Floor>},
      {"Log", convert_unary<UnaryKind::Log>},
      {"Neg", convert_unary<UnaryKind::Neg>},
      {"Not", convert_unary<UnaryKind::Not>},
      {"Round", convert_unary<UnaryKind::Round>},
      {"Sigmoid", convert_unary<UnaryKind::Sigmoid>},
      {"Sign", convert_unary<UnaryKind::Sign>},
      {"Sin", convert_unary<UnaryKind::Sin>},
      {"Sinh", convert_unary<UnaryKind::Sinh>},
      {"Softplus", convert_unary<UnaryKind::Softplus>},
      {"Sqrt", convert_unary<UnaryKind::Sqrt>},
      {"Tan", convert_unary<UnaryKind::Tan>},
      {"Tanh", convert_unary<UnaryKind::Tanh>},
      {"BitwiseNot", convert_unary<UnaryKind::Not>},
      {"IsNaN", convert_unary<UnaryKind::IsNan>},
      {"Add", convert_binary<BinaryKind::Add>},
      {"Sub", convert_binary<BinaryKind::Sub>},
      {"Mul", convert_binary<BinaryKind::Mul>},
      {"Div", convert_binary<BinaryKind::Div>},
      {"And", convert_binary<BinaryKind::And>},
      {"Or", convert_binary<BinaryKind::Or>},
      {"Xor", convert_binary<BinaryKind::Xor>},
      {"Equal", convert_binary<BinaryKind::Equal>},
      {"Less", convert_binary<BinaryKind::Less>},
      {"LessOrEqual", convert_binary<BinaryKind::LessEqual>},
      {"BitwiseAnd", convert_binary<BinaryKind::And>},
      {"BitwiseOr", convert_binary<BinaryKind::Or>},
      {"BitwiseXor", convert_binary<BinaryKind::Xor>},
      {"BitCast", convert_bit_cast, "Between integers of one width"},
      {"BitShift",
       [](C c) -> Outputs {
         return binary(
             c.choice("direction", {"LEFT", "RIGHT"}) == 0 ? BinaryKind::ShiftLeft : BinaryKind::ShiftRight,
             c[0], c[1]);
       }},
      {"Cast", convert_cast},
      {"CastLike", [](C c) -> Outputs { return cast(c[0], c[1].dtype()); }},
      {"Celu", convert_celu},
      {"Clip", convert_clip},
      {"Dropout", convert_dropout, "Not in training mode"},
      {"Elu", [](C c) -> Outputs { return elu(c[0], c.number("alpha", 1)); }},
      {"Gelu", [](C c) -> Outputs { return gelu(c[0], c.choice("approximate", {"none", "tanh"}) == 1); }},
      {"Greater", [](C c) -> Outputs { return less(second_operand(c), c[0]); }},
      {"GreaterOrEqual", [](C c) -> Outputs { return less_equal(c[1], c[0]); }},
      {"HardSigmoid",
       [](C c) -> Outputs { return hard_sigmoid(c[0], c.number("alpha", 0.2), c.number("beta", 0.5)); }},
      {"HardSwish", [](C c) -> Outputs { return hard_swish(c[0]); }},
      {"Identity", [](C c) -> Outputs { return Items{c.item(0)}; }},
      {"ImageScaler", convert_image_scaler},
      {"IsInf", convert_is_inf},
      {"LeakyRelu", [](C c) -> Outputs { return leaky_relu(c[0], c.number("alpha", 0.01)); }},
      {"Max", [](C c) -> Outputs { return combine_all(BinaryKind::Max, c); }},
      {"Mean",
       [](C c) -> Outputs {
         return combine_all(BinaryKind::Add, c) / static_cast<double>(c.inputs().size());
       }},
      {"Min", [](C c) -> Outputs { return combine_all(BinaryKind::Min, c); }},
      {"Mish", [](C c) -> Outputs { return c[0] * tanh(unary(UnaryKind::Softplus, c[0])); }},
      {"Mod",
       [](C c) -> Outputs {
         return binary(c.flag("fmod") ? BinaryKind::Fmod : BinaryKind::Mod, c[0], c[1]);
       }},
      {"PRelu", convert_prelu},
      {"Pow", [](C c) -> Outputs { return power(c[0], second_operand(c)); }},
      {"Reciprocal", [](C c) -> Outputs { return 1 / c[0]; }},
      {"Relu", [](C c) -> Outputs { return relu(c[0]); }},
      {"Selu", convert_selu},
      {"Shrink", convert_shrink},
      {"Softsign", [](C c) -> Outputs { return c[0] / (abs(c[0]) + 1); }},
      {"Sum", [](C c) -> Outputs { return combine_all(BinaryKind::Add, c); }},
      {"Swish", [](C c) -> Outputs { return c[0] * sigmoid(c[0] * c.number("alpha", 1)); }},
      {"ThresholdedRelu", [](C c) -> Outputs { return select(less(c.number("alpha", 1), c[0]), c[0], 0); }},
      {"Where", [](C c) -> Outputs { return select(c[0], c[1], c[2]); }},
      {"com.microsoft.BiasGelu", [](C c) -> Outputs { return gelu(biased(c)); }},
      {"com.microsoft.FastGelu", [](C c) -> Outputs { return gelu(biased(c), true); }},
      {"com.microsoft.Gelu", [](C c) -> Outputs { return gelu(c[0]); }},
      {"com.microsoft.QuickGelu",
       [](C c) -> Outputs { return c[0] * sigmoid(c[0] * c.number("alpha", 1.702)); }},
  };
}

}  // namespace tilewright::importers::onnx
