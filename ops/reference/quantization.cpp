// Each step rounds to the scale's precision, as the formats' own runtimes do: a step decides which integer is
// stored.
#include "core/parallel.hpp"
#include "ops/interpreter.hpp"
#include "ops/reference/reference.hpp"

namespace tilewright::reference {
namespace {

using ops::BinaryKind;

Tensor binary(BinaryKind kind, const Tensor& a, const Tensor& b) {
  return evaluate(ops::Binary{kind}, Tensors{a, b.cast(a.dtype())}).front();
}

/// The last cast saturates.
Tensor stored(const Tensor& steps, const Tensor& zero_point) {
  const Tensor whole = evaluate(ops::Unary{ops::UnaryKind::Round}, {&steps, 1}).front();
  return binary(BinaryKind::Add, whole.cast(DType::Float32), zero_point).cast(zero_point.dtype());
}

/// For a scale of the integers' rank, whose extents divide theirs.
template <typename T>
Tensor by_blocks(Inputs in) {
  const Shape &shape = in[0].shape(), &blocks = in[1].shape();
  const Tensor scales = in[1].cast(dtype_of<T>());
  const Tensor zeros = in.size() > 2 ? broadcast(in[2].cast(dtype_of<T>()), blocks) : Tensor(scales.type());
  Tensor result = in[0].cast(dtype_of<T>());
  const int64_t width = shape.back(), run = width / blocks.back();
  parallel_for(result.size() / width, [&](int64_t line) {
    T* element = result.values<T>().data() + line * width;
    int64_t first = 0, stride = blocks.back();
    for (size_t axis = shape.size() - 1; axis-- > 0; line /= shape[axis], stride *= blocks[axis])
      first += line % shape[axis] / (shape[axis] / blocks[axis]) * stride;
    const T *scale = scales.values<T>().data() + first, *zero = zeros.values<T>().data() + first;
    for (int64_t block = 0; block < blocks.back(); ++block) {
      for (int64_t index = 0; index < run; ++index, ++element)
        *element = (*element - zero[block]) * scale[block];
    }
  });
  return result;
}

}  // namespace

Tensor run(const ops::Dequantize&, Inputs in, const TensorType& result) {
  const bool is_aligned = in[0].shape() == result.shape && in[1].shape().size() == result.shape.size() &&
                          (in.size() == 2 || in[2].shape().empty() || in[2].shape() == in[1].shape());
  if (is_aligned && result.rank() > 0 && in[0].size() > 0)
    return (result.dtype == DType::Float64 ? by_blocks<double>(in) : by_blocks<float>(in)).cast(result.dtype);
  Tensor steps = in[0].cast(result.dtype == DType::Float16 ? DType::Float32 : result.dtype);
  if (in.size() > 2) steps = binary(BinaryKind::Sub, steps, in[2]);
  return binary(BinaryKind::Mul, steps, in[1]).cast(result.dtype);
}

Tensor run(const ops::Quantize&, Inputs in, const TensorType&) {
  return stored(binary(BinaryKind::Div, in[0], in[1]), in[2]);
}

Tensor run(const ops::Requantize&, Inputs in, const TensorType&) {
  return stored(binary(BinaryKind::Mul, in[0].cast(in[1].dtype()), in[1]), in[2]);
}

}  // namespace tilewright::reference
