// What a live Size is made of. Only its own sources include this.
#pragma once

#include <atomic>

#include "core/size.hpp"

namespace tilewright {

/// Bounds saturate here.
inline constexpr int64_t kEndlessSize = int64_t{1} << 61;

/// A factor that is no polynomial itself.
struct SizeAtom {
  /// A symbol, floor(a / b), max(a, 0), and Size::reciprocal and Size::bits of a.
  enum class Kind { Symbol, Quotient, Positive, Reciprocal, Bits };

  Kind kind = Kind::Symbol;
  Symbol symbol;
  Size a, b;
  int64_t least = 0, most = 0;
  std::string text;

  /// What it is, given the values of `a` and `b`.
  static int64_t apply(Kind kind, int64_t a, int64_t b);
};

struct SizeTerm {
  /// In the order of their texts.
  std::vector<std::shared_ptr<const SizeAtom>> factors;
  int64_t coefficient = 1;
};

struct Size::Sum {
  static constexpr int64_t kNotYet = INT64_MIN;

  /// Those of the highest degree first. An unknown size has none.
  std::vector<SizeTerm> terms;
  std::string text;
  /// Worked out when they are first asked for.
  mutable std::atomic<int64_t> least = kNotYet, most = kNotYet, typical = kNotYet;
};

struct SizeAlgebra {
  /// The constant, unless it is 0, is a last term with no factors.
  static std::vector<SizeTerm> terms_of(const Size& size);
  static Size sum_of(std::vector<SizeTerm> terms);
  /// As it is, without simplifying it.
  static Size atom(SizeAtom atom);
  /// Simplified.
  static Size apply(SizeAtom::Kind kind, const Size& a, const Size& b);
  static std::string text_of(const SizeAtom& atom);
};

inline int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace tilewright
