// Weights of 8 or 4 bits in panels of columns, which kernels unpack in their registers.
#pragma once

#include "ir/narrow_constants.hpp"
#include "ir/operands.hpp"
#include "ir/weights.hpp"

namespace tilewright::ir {

/// A narrow constant as the rhs of a product.
struct NarrowMatrix {
  NarrowConstant constant;
  /// Where its integers lie.
  std::function<WeightMatrix()> stored;
  /// How many neighbours along the depth share a scale. 0 if a whole column does, over all its taps.
  int block = 0;
  int bits = constant.bits();

  /// The weights in a word.
  int terms() const { return 32 / bits; }
  /// Words hold signed integers, so unsigned ones move down by half their range. The usual zero point is then
  /// 0.
  int base() const { return constant.stored.dtype() == DType::UInt8 ? 1 << (bits - 1) : 0; }
  int uniform_zero() const { return static_cast<int>(constant.zero.to_integers()[0]) - base(); }
};

/// The scale or the zero point of each block, as a matrix whose depth counts blocks. Without blocks it has
/// one tap.
WeightMatrix parameter_matrix(const NarrowMatrix& matrix, const Tensor& parameter,
                              const WeightPacking& sizes);

/// Each word has neighbours along the depth, of one column. Its four bytes are neighbours, and with 4 bits
/// their upper halves hold the next four, so that a mask makes the operand of a dot product. Scales and zero
/// points lie apart.
class NarrowPanels {
 public:
  /// Adds the buffers, and returns the first. Only the extents of `sizes` and its `block` count.
  static int add(Operands& operands, const NarrowMatrix& matrix, const WeightPacking& sizes);

  NarrowPanels(const Operands& operands, NarrowMatrix matrix, const WeightPacking& sizes, int first_buffer);

  /// `panel` counts over all batches, and `column` within a panel. A step is tap * depth + k.
  Expr word(const Expr& panel, const Expr& step, const Expr& column) const;
  Expr scale(const Expr& panel, const Expr& step, const Expr& column) const;
  /// What is to be taken from a word's integers. It is an int32.
  Expr zero(const Expr& panel, const Expr& step, const Expr& column) const;
  Expr weight(const Expr& panel, const Expr& step, const Expr& column) const;

 private:
  Expr parameter(int buffer, const Expr& panel, const Expr& step, const Expr& column) const;
  /// With each tap's depth filled up to whole words.
  Expr padded(const Expr& step) const;

  const Operands& operands_;
  NarrowMatrix matrix_;
  WeightPacking sizes_;
  int first_buffer_;
};

/// The signed integer that such a word has for a position along the depth.
Expr integer_in(const Expr& word, const Expr& position, int bits);

}  // namespace tilewright::ir
