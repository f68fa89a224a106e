// A contraction of int16 factors as one of half the depth, whose factors are words that hold two each. x86
// multiplies and adds both halves in one instruction.
#pragma once

#include "ir/contraction.hpp"

namespace tilewright::ir {

/// (load): the int32 word made of an int16 element and the next in memory.
inline constexpr const char* kPairAtCall = "pair_at";
/// (word, word): the sum of the products of their halves.
inline constexpr const char* kPairProductCall = "pair_product";

/// Its lhs can be read only through `stage_lhs`.
Contraction in_pairs(const Contraction& whole);

}  // namespace tilewright::ir
