// The lhs of a quantised product, as the bytes that are stored.
#pragma once

#include "ir/contraction.hpp"

namespace tilewright::ir {

/// What the form reads is `stored`, an input of the workload, less `zero`, a value of one element.
struct ByteLhs {
  ValueId stored;
  std::optional<ValueId> zero;
};

std::optional<ByteLhs> byte_lhs(const Instance& instance);

/// Those bytes in words of four along the depth. Padding has the zero point, and what fills up a last word is
/// arbitrary.
struct LhsWords {
  /// Comes first, if the words cannot be loaded from where the bytes lie.
  std::optional<Map> copy;
  Contraction::Factor at;
  std::optional<Lines> lines;
  /// An int32.
  Expr zero;
};

/// With `flips`, signed bytes become unsigned or the other way round, by 128. With `copies`, that and any
/// padding is left to a copy.
LhsWords lhs_words(const Instance& instance, const std::optional<Lines>& lines, bool flips, bool copies);

}  // namespace tilewright::ir
