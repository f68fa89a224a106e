#include "ops/names.hpp"

#include <iterator>

namespace tilewright::ops {

Names primitive_names() {
  static constexpr std::string_view kNames[] = {"Unary",
                                                "Binary",
                                                "Select",
                                                "Cast",
                                                "Conv",
                                                "ConvTranspose",
                                                "MatMul",
                                                "Pool",
                                                "Reduce",
                                                "ArgReduce",
                                                "Softmax",
                                                "Normalize",
                                                "Resample",
                                                "Pad",
                                                "Slice",
                                                "Concat",
                                                "Transpose",
                                                "Reshape",
                                                "Broadcast",
                                                "Gather",
                                                "GatherElements",
                                                "GatherND",
                                                "ScatterElements",
                                                "ScatterND",
                                                "Cumulate",
                                                "TopK",
                                                "NonMaxSuppression",
                                                "NonZero",
                                                "ShapeOf",
                                                "Range",
                                                "DynamicReshape",
                                                "DynamicBroadcast",
                                                "DynamicSlice",
                                                "If",
                                                "Loop",
                                                "Custom",
                                                "Dequantize",
                                                "Quantize",
                                                "Requantize",
                                                "Extents",
                                                "Positions",
                                                "Bound"};
  static_assert(std::size(kNames) == std::variant_size_v<Op>);
  return kNames;
}

Names names_of(UnaryKind) {
  static constexpr std::string_view kNames[] = {
      "Neg",  "Abs",     "Sign",     "Not",  "Floor", "Ceil",  "Round", "Sqrt",  "Exp",
      "Log",  "Sigmoid", "Softplus", "Erf",  "Tanh",  "Sin",   "Cos",   "Tan",   "Asin",
      "Acos", "Atan",    "Sinh",     "Cosh", "Asinh", "Acosh", "Atanh", "IsNan", "IsInf"};
  static_assert(std::size(kNames) == static_cast<size_t>(UnaryKind::IsInf) + 1);
  return kNames;
}

Names names_of(BinaryKind) {
  static constexpr std::string_view kNames[] = {
      "Add", "Sub", "Mul", "Div",       "Mod",        "Fmod",  "Pow",  "Min",      "Max",
      "And", "Or",  "Xor", "ShiftLeft", "ShiftRight", "Equal", "Less", "LessEqual"};
  static_assert(std::size(kNames) == static_cast<size_t>(BinaryKind::LessEqual) + 1);
  return kNames;
}

Names names_of(PoolKind) {
  static constexpr std::string_view kNames[] = {"Max", "Average", "AverageWithPadding"};
  static_assert(std::size(kNames) == static_cast<size_t>(PoolKind::AverageWithPadding) + 1);
  return kNames;
}

Names names_of(ReduceKind) {
  static constexpr std::string_view kNames[] = {"Sum", "Mean", "Product", "Min", "Max"};
  static_assert(std::size(kNames) == static_cast<size_t>(ReduceKind::Max) + 1);
  return kNames;
}

Names names_of(PadMode) {
  static constexpr std::string_view kNames[] = {"Constant", "Edge", "Reflect", "Wrap"};
  static_assert(std::size(kNames) == static_cast<size_t>(PadMode::Wrap) + 1);
  return kNames;
}

Names names_of(ScatterKind) {
  static constexpr std::string_view kNames[] = {"Replace", "Add", "Mul", "Min", "Max"};
  static_assert(std::size(kNames) == static_cast<size_t>(ScatterKind::Max) + 1);
  return kNames;
}

}  // namespace tilewright::ops
