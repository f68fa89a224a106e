// The calls that schedules make by name, and that a back end supplies.
#pragma once

#include "ir/indexing.hpp"

namespace tilewright::ir {

/// (column, column % 4, row, inside, buffer): the address of an element of an image, four columns to a texel.
/// Unless `inside` holds, the row is outside the image and reads as zeros. The buffer is there only so that
/// two images never share one address expression.
inline constexpr const char* kTexelAddressCall = "texel_address";
/// (value, load): the value, with a hint to native code that the load will be needed soon. It may be out of
/// bounds.
inline constexpr const char* kPrefetchCall = "with_prefetch";
/// (load): a statement that has a GPU bring the load's line into its last cache.
inline constexpr const char* kAskCall = "ask_for";
/// (value, thread): the value as that thread of the subgroup has it.
inline constexpr const char* kShuffleCall = "subgroup_shuffle";
/// (load): the int32 word made of an int16 element and the next in memory.
inline constexpr const char* kPairAtCall = "pair_at";
/// (word, word): the sum of the products of their halves. The second may be an int16, whose halves are bytes.
inline constexpr const char* kPairProductCall = "pair_product";
/// exp of a float32 that is not positive. It is within 2e-7 of the result, but not of its size.
inline constexpr const char* kDecayCall = "decay";
/// A dot product's call is named after its unit and its lhs: (word, word, total) gives the new total. Native
/// code has one unit.
inline constexpr const char* kNativeDot = "native_dot";
inline std::string dot_call(std::string_view unit, bool has_unsigned_lhs) {
  return std::string(unit) + (has_unsigned_lhs ? "_unsigned" : "_signed");
}
/// The same with no dot product, for an unsigned lhs that is below 128.
inline constexpr const char* kSmallDotCall = "small_dot";
/// (float, float): the uint32 word that holds them as halves, the first in its low bits.
inline constexpr const char* kHalfPairCall = "half_pair";
/// (word, word, 0 or 1): the word of their low halves, or of their high ones.
inline constexpr const char* kHalvesOfCall = "halves_of";
/// (a MatrixUnit's name, words of two rows of the lhs, words of two columns of the rhs, sums): the new sums.
inline constexpr const char* kMatrixProductCall = "matrix_product";
/// (a float, a power of two below 32): the float of the thread whose number differs from this one's in that
/// bit.
inline constexpr const char* kExchangeCall = "warp_exchange";
/// (a, b): rounded as IEEE 754 says, for ops::Binary::exact.
inline constexpr const char* kExactProductCall = "exact_product";
inline constexpr const char* kExactQuotientCall = "exact_quotient";

/// (index, Size::reciprocal, Size::bits) divides by a live size, and (index, that quotient, size) is what is
/// left.
inline constexpr const char* kQuotientCall = "live_quotient";
inline constexpr const char* kRemainderCall = "live_remainder";

inline Expr call(const char* name, Halide::Type type, const std::vector<Expr>& arguments) {
  using Halide::Internal::Call;
  // These must stay where all threads reach them.
  const std::string_view text = name;
  const bool is_joint = text == kShuffleCall || text == kMatrixProductCall || text == kExchangeCall;
  return Call::make(type, name, arguments, is_joint || text == kAskCall ? Call::Extern : Call::PureExtern);
}

}  // namespace tilewright::ir
