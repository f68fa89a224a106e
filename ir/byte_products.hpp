// A product of 8-bit values with zero points, as one of words that a dot product takes whole.
//
// With x and w the bytes that are multiplied, z the zero point of x, and b what has been taken from a column
// of the weights to make them signed bytes, the sum of (x - z) * (w + b) is the sum of x * w, plus b times
// that of x, less z times that of the weights.
#pragma once

#include "ir/contraction.hpp"

namespace tilewright::ir {

/// The instruction. Its rhs is signed.
struct ByteStep {
  enum class Lhs {
    Signed,
    Unsigned,
    Either,
    /// x86's product of pairs, for which the lhs is widened to int16 first.
    Pairs,
  };

  /// See dot_call.
  std::string unit;
  Lhs lhs = Lhs::Either;
  /// Whether a copy of the lhs costs less than padding it and changing its sign at each load.
  bool copies = false;
  /// See Contraction::unpacks_words.
  bool unpacks = false;
};

/// The kernels, in order.
struct ByteProduct {
  std::optional<Map> copy;
  /// Sums each row of the lhs, where the weights are no signed bytes as they are. It has one column.
  std::optional<Contraction> row_sums;
  Contraction product;
};

/// Whether the lhs is an input of bytes, perhaps less a zero point, and the rhs is constant and came from
/// bytes.
bool multiplies_bytes(const Instance& instance);

ByteProduct in_bytes(const Instance& instance, const ByteStep& step);

}  // namespace tilewright::ir
