// The random operators. A `seed` attribute picks a stream, but not the numbers that ONNX Runtime would draw.
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// The forms that end in "Like" take their shape and dtype from an input.
template <bool Normal>
Outputs convert_random(const Call& call) {
  const bool is_like = call.type().ends_with("Like");
  const Term extents = is_like ? shape_of(call[0]) : call.builder().integers(call.integers("shape"));
  const DType dtype = call.dtype("dtype", is_like ? call[0].dtype() : DType::Float32);
  if (!is_float(dtype)) throw InputError("random numbers cannot be {}", to_string(dtype));
  const double seed = call.number("seed", 0);
  if (Normal)
    return cast(
        random_normal(call.builder(), extents, seed) * call.number("scale", 1) + call.number("mean", 0),
        dtype);
  const double low = call.number("low", 0);
  return cast(random_uniform(call.builder(), extents, seed) * (call.number("high", 1) - low) + low, dtype);
}

Outputs convert_bernoulli(const Call& call) {
  const Term drawn = random_uniform(call.builder(), shape_of(call[0]), call.number("seed", 0));
  return cast(less(drawn, cast(call[0], DType::Float32)), call.dtype("dtype", call[0].dtype()));
}

Outputs convert_multinomial(const Call& call) {
  return cast(random_classes(call[0], call.integer("sample_size", 1), call.number("seed", 0)),
              call.dtype("dtype", DType::Int32));
}

}  // namespace

Operators random_operators() {
  return {{"Bernoulli", convert_bernoulli},         {"Multinomial", convert_multinomial},
          {"RandomNormal", convert_random<true>},   {"RandomNormalLike", convert_random<true>},
          {"RandomUniform", convert_random<false>}, {"RandomUniformLike", convert_random<false>}};
}

}  // namespace tilewright::importers::onnx
