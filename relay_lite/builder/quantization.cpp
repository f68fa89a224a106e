#include <algorithm>

#include "core/error.hpp"
#include "relay_lite/builder.hpp"

namespace tilewright::build {
namespace {

/// A parameter that is the same everywhere becomes a scalar.
Term simplified(Term parameter) {
  if (is_static(parameter.shape()) && element_count(parameter.shape()) == 1) return reshape(parameter, {});
  const std::optional<Tensor> known = parameter.constant();
  if (!known || known->size() == 0) return parameter;
  const std::vector<double> values = known->to_doubles();
  const bool uniform = std::ranges::count(values, values[0]) == std::ssize(values);
  return uniform ? parameter.builder().scalar(values[0], parameter.dtype()) : parameter;
}

bool same_value(Term a, Term b) {
  return a.id() == b.id() || (a.type() == b.type() && a.constant() && b.constant() &&
                              std::ranges::equal(a.constant()->bytes(), b.constant()->bytes()));
}

/// x / scale. Scaled integer sums take a single factor, which every target and ONNX Runtime then round alike.
Term in_steps(Term x, Term scale) {
  GraphBuilder& builder = x.builder();
  const Graph& graph = builder.graph();
  const auto producer = [&](ValueId id) {
    return graph.value(id).producer < 0 ? nullptr : &graph.nodes()[graph.value(id).producer];
  };
  const Node* product = producer(x.id());
  if (!product || op_name(product->op) != "Mul") return x / scale;
  const Term sums(builder, product->inputs[0]), factor(builder, product->inputs[1]);
  const Node* widening = producer(sums.id());
  const bool from_integers = widening && std::holds_alternative<ops::Cast>(widening->op) &&
                             graph.type(widening->inputs[0]).dtype == DType::Int32;
  return from_integers ? sums * (factor / scale) : x / scale;
}

}  // namespace

Term dequantize(Term stored, const Quantization& quantization) {
  const Term scale = simplified(quantization.scale);
  const Term zero_point = simplified(quantization.zero_point);
  if (is_float(stored.dtype()) || zero_point.dtype() != stored.dtype() || !is_float(scale.dtype())) {
    throw InputError("cannot dequantise {} with the scale {} and the zero point {}", to_string(stored.type()),
                     to_string(scale.type()), to_string(zero_point.type()));
  }
  const DType dtype = scale.dtype() == DType::Float16 ? DType::Float32 : scale.dtype();
  const Term real = cast((cast(stored, dtype) - cast(zero_point, dtype)) * cast(scale, dtype), scale.dtype());
  if (real.shape() != stored.shape())
    throw InputError("the scale {} does not suit {}", to_string(scale.type()), to_string(stored.type()));
  stored.builder().set_quantized_source(real, {stored, {scale, zero_point}});
  return real;
}

Term quantize(Term x, const Quantization& quantization) {
  const Term scale = simplified(quantization.scale);
  const Term zero_point = simplified(quantization.zero_point);
  if (const auto source = x.builder().quantized_source(x);
      source && same_value(source->quantization.scale, scale) &&
      same_value(source->quantization.zero_point, zero_point))
    return source->stored;
  const Term steps = unary(ops::UnaryKind::Round, in_steps(cast(x, scale.dtype()), scale));
  // The cast saturates.
  return cast(cast(steps, DType::Float32) + cast(zero_point, DType::Float32), zero_point.dtype());
}

Term centered_integers(Term stored, Term zero_point) {
  if (stored.dtype() != DType::Int8 && stored.dtype() != DType::UInt8)
    throw InputError("expected int8 or uint8, got {}", to_string(stored.type()));
  const Term wide = cast(stored, DType::Int16);
  return zero_point ? wide - cast(simplified(zero_point), DType::Int16) : wide;
}

}  // namespace tilewright::build
