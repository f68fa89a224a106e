#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "ops/limits.hpp"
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

}  // namespace

Term dequantize(Term stored, const Quantization& quantization) {
  const Term scale = simplified(quantization.scale);
  const Term zero_point = simplified(quantization.zero_point);
  if (is_float(stored.dtype()) || zero_point.dtype() != stored.dtype() || !is_float(scale.dtype())) {
    throw InputError("cannot dequantise {} with the scale {} and the zero point {}", to_string(stored.type()),
                     to_string(scale.type()), to_string(zero_point.type()));
  }
  const Term real = stored.builder().add(ops::Dequantize{}, {stored, scale, zero_point});
  const Shape shape = stored.shape(), scales = scale.shape();
  const auto broadcasts = [](int64_t own, int64_t extent) { return own <= 1 || extent < 0 || own == extent; };
  if (real.shape() != shape || !std::equal(scales.rbegin(), scales.rend(), shape.rbegin(), broadcasts))
    throw InputError("the scale {} does not suit {}", to_string(scale.type()), to_string(stored.type()));
  stored.builder().set_quantized_source(real, {stored, {scale, zero_point}});
  return real;
}

Term dequantize_blocks(Term stored, const Quantization& quantization, int64_t axis, int64_t block) {
  axis = stored.axis(axis);
  if (block < 1 || block > kMaxTensorElements) throw InputError("a block cannot have {} elements", block);
  Sizes blocks = stored.sizes();
  blocks[axis] = (stored.size(axis) + block - 1) / block;
  // The primitive has blocks of one length, and only kernels for constants have a use for them.
  const bool is_constant =
      stored.is_constant() && quantization.scale.is_constant() && quantization.zero_point.is_constant();
  const int64_t common = !is_constant        ? 1
                         : blocks[axis] == 1 ? std::max<int64_t>(stored.extent(axis), 1)
                                             : std::gcd(block, stored.extent(axis));
  const auto spread = [&](Term parameter) {
    if (parameter.rank() == 0) return parameter;
    if (parameter.sizes() != blocks)
      throw InputError("blocks of {} in {} need scales and zero points of the shape {}, not {}", block,
                       to_string(stored.type()), to_string(blocks), to_string(parameter.sizes()));
    if (common == block) return parameter;
    return gather(parameter,
                  iota(stored.builder(), stored.size(axis) / common, DType::Int64) *
                      static_cast<double>(common) / static_cast<double>(block),
                  axis);
  };
  const Term scale = spread(quantization.scale), zero_point = simplified(spread(quantization.zero_point));
  if (common == 1 || blocks[axis] == 1) return dequantize(stored, {scale, zero_point});
  return stored.builder().add(
      ops::Dequantize{},
      {stored, scale.rank() == 0 && zero_point.rank() > 0 ? broadcast(scale, zero_point.sizes()) : scale,
       zero_point});
}

Term quantize(Term x, const Quantization& quantization) {
  const Term scale = simplified(quantization.scale);
  const Term zero_point = simplified(quantization.zero_point);
  if (const auto source = x.builder().quantized_source(x);
      source && same_value(source->quantization.scale, scale) &&
      same_value(source->quantization.zero_point, zero_point))
    return source->stored;
  GraphBuilder& builder = x.builder();
  // Scaled integer sums take a single factor, which every target and ONNX Runtime then round alike.
  if (const int producer = builder.graph().value(x.id()).producer;
      producer >= 0 && x.dtype() == scale.dtype() && x.dtype() != DType::Float16) {
    if (const Node sums = builder.graph().nodes()[producer];
        is_any_of<ops::Dequantize>(sums.op) && sums.inputs.size() == 2)
      return builder.add(ops::Requantize{},
                         {{builder, sums.inputs[0]}, Term(builder, sums.inputs[1]) / scale, zero_point});
  }
  return builder.add(ops::Quantize{}, {cast(x, scale.dtype()), scale, zero_point});
}

Term centered_integers(Term stored, Term zero_point) {
  if (stored.dtype() != DType::Int8 && stored.dtype() != DType::UInt8)
    throw InputError("expected int8 or uint8, got {}", to_string(stored.type()));
  const Term wide = cast(stored, DType::Int16);
  return zero_point ? wide - cast(simplified(zero_point), DType::Int16) : wide;
}

}  // namespace tilewright::build
