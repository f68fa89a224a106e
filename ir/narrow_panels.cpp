#include "ir/narrow_panels.hpp"

#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

WeightPacking dense(WeightPacking sizes, int taps, int depth) {
  sizes.taps = taps;
  sizes.depth = sizes.padded_depth = depth;
  sizes.steps = taps * depth;
  return sizes;
}

WeightPacking word_packing(const NarrowMatrix& matrix, const WeightPacking& sizes) {
  return dense(sizes, sizes.taps, ceil_div(sizes.depth, matrix.terms()));
}

WeightPacking parameter_packing(const NarrowMatrix& matrix, const WeightPacking& sizes) {
  return matrix.block == 0 ? dense(sizes, 1, 1) : dense(sizes, sizes.taps, sizes.depth / matrix.block);
}

}  // namespace

WeightMatrix parameter_matrix(const NarrowMatrix& matrix, const Tensor& parameter,
                              const WeightPacking& sizes) {
  const WeightMatrix stored = matrix.stored();
  const WeightPacking packing = parameter_packing(matrix, sizes);
  const Shape &shape = matrix.constant.stored.shape(), &blocks = parameter.shape();
  const Tensor wide = parameter.cast(DType::Float32);
  WeightMatrix result{
      Tensor({DType::Float32, {packing.batches, packing.steps, packing.columns}}), {}, packing.columns, 1};
  float* next = result.values.values<float>().data();
  for (int64_t line = 0; line < int64_t{packing.batches} * packing.taps; ++line) {
    result.starts.push_back(line * packing.depth * packing.columns);
    const int64_t start = stored.starts[line * (sizes.taps / packing.taps)];
    for (int64_t index = 0; index < int64_t{packing.depth} * packing.columns; ++index) {
      int64_t offset = start + index / packing.columns * matrix.block * stored.depth_stride +
                       index % packing.columns * stored.column_stride;
      int64_t position = 0, stride = 1;
      for (size_t axis = blocks.size(); axis-- > 0; offset /= shape[axis], stride *= blocks[axis])
        position += offset % shape[axis] / (shape[axis] / blocks[axis]) * stride;
      *next++ = wide.values<float>()[position];
    }
  }
  return result;
}

int NarrowPanels::add(Operands& operands, const NarrowMatrix& matrix, const WeightPacking& sizes) {
  const WeightPacking words = word_packing(matrix, sizes), parameters = parameter_packing(matrix, sizes);
  const int first = operands.add_packed(DType::Int32, words.elements(), [=] {
    const std::vector<int> shifts =
        matrix.bits == 8 ? std::vector{0, 8, 16, 24} : std::vector{0, 8, 16, 24, 4, 12, 20, 28};
    const std::vector<int16_t> bases(int64_t{sizes.batches} * sizes.columns,
                                     static_cast<int16_t>(matrix.base()));
    return Recipe{in_words(matrix.stored(), sizes, {DType::Int32, matrix.bits, shifts, bases}), words};
  });
  const auto add_parameter = [&](const Tensor& parameter, DType dtype) {
    if (parameter.size() > 1)
      operands.add_packed(dtype, parameters.elements(),
                          [=] { return Recipe{parameter_matrix(matrix, parameter, sizes), parameters}; });
  };
  add_parameter(matrix.constant.scale, matrix.constant.scale_dtype());
  add_parameter(matrix.constant.zero, matrix.constant.zero.dtype());
  return first;
}

NarrowPanels::NarrowPanels(const Operands& operands, NarrowMatrix matrix, const WeightPacking& sizes,
                           int first_buffer)
    : operands_(operands), matrix_(std::move(matrix)), sizes_(sizes), first_buffer_(first_buffer) {}

Expr NarrowPanels::padded(const Expr& step) const {
  if (sizes_.taps == 1 || sizes_.depth % matrix_.terms() == 0) return step;
  return step / sizes_.depth * round_up(sizes_.depth, matrix_.terms()) + step % sizes_.depth;
}

Expr NarrowPanels::word(const Expr& panel, const Expr& step, const Expr& column) const {
  return operands_.load_row(first_buffer_, panel, word_packing(matrix_, sizes_).steps * sizes_.block,
                            padded(step) / matrix_.terms() * sizes_.block + column);
}

Expr NarrowPanels::parameter(int buffer, const Expr& panel, const Expr& step, const Expr& column) const {
  return operands_.load_row(buffer, panel, parameter_packing(matrix_, sizes_).steps * sizes_.block,
                            matrix_.block == 0 ? column : step / matrix_.block * sizes_.block + column);
}

Expr NarrowPanels::scale(const Expr& panel, const Expr& step, const Expr& column) const {
  const Tensor& scale = matrix_.constant.scale;
  return scale.size() == 1 ? literal(scale) : parameter(first_buffer_ + 1, panel, step, column);
}

Expr NarrowPanels::zero(const Expr& panel, const Expr& step, const Expr& column) const {
  const Tensor& zero = matrix_.constant.zero;
  return Halide::cast<int32_t>(zero.size() == 1 ? literal(zero)
                                                : parameter(first_buffer_ + 2, panel, step, column)) -
         matrix_.base();
}

Expr NarrowPanels::weight(const Expr& panel, const Expr& step, const Expr& column) const {
  const Expr integer = integer_in(word(panel, step, column), padded(step), matrix_.bits);
  return Halide::cast<float>(integer - zero(panel, step, column)) * scale(panel, step, column);
}

Expr integer_in(const Expr& word, const Expr& position, int bits) {
  const Expr top = 32 - bits, shift = position % 4 * 8 + (bits == 4 ? position / 4 % 2 * 4 : 0);
  const Expr raised = Halide::reinterpret<uint32_t>(word) << Halide::cast<uint32_t>(top - shift);
  return Halide::reinterpret<int32_t>(raised) >> Halide::cast<uint32_t>(top);
}

}  // namespace tilewright::ir
