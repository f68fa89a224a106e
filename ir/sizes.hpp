// Live sizes in Halide's expressions. Each is a variable whose name spells it out, until lowering makes it an
// argument of the kernel.
#pragma once

#include <Halide.h>

#include <concepts>
#include <optional>

#include "core/size.hpp"

namespace tilewright::ir {

using Halide::Expr;

enum class SizeUse {
  Value,
  /// It divides a number that is not negative.
  Divisor,
  /// The kernel is right only where it is not negative, and so runs only there.
  Spare,
};

/// The size that a variable stands for, if it stands for one.
std::optional<std::pair<Size, SizeUse>> size_in(const Expr& variable);

/// An int32. What is known of its divisors shows, so that vectors stay aligned.
Expr value_of(const Size& size);
/// extent - least, for a kernel that needs this much of the extent.
Expr spare(const Size& extent, int least);
/// `index` is not negative.
Expr quotient(const Expr& index, const Size& divisor);
Expr remainder(const Expr& index, const Size& divisor);

int ceil_div(std::integral auto value, std::integral auto divisor) {
  return static_cast<int>((static_cast<int64_t>(value) + static_cast<int64_t>(divisor) - 1) /
                          static_cast<int64_t>(divisor));
}
int round_up(std::integral auto value, int64_t multiple) {
  return ceil_div(value, multiple) * static_cast<int>(multiple);
}
inline Size ceil_div(const Size& value, const Size& divisor) { return (value + divisor - 1) / divisor; }
inline Size round_up(const Size& value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace tilewright::ir

namespace tilewright {

// As templates, these never take a plain number for an expression.
Halide::Expr operator+(const std::same_as<Halide::Expr> auto& a, const std::same_as<Size> auto& b) {
  return a + ir::value_of(b);
}
Halide::Expr operator*(const std::same_as<Halide::Expr> auto& a, const std::same_as<Size> auto& b) {
  return a * ir::value_of(b);
}
Halide::Expr operator/(const std::same_as<Halide::Expr> auto& a, const std::same_as<Size> auto& b) {
  return ir::quotient(a, b);
}
Halide::Expr operator%(const std::same_as<Halide::Expr> auto& a, const std::same_as<Size> auto& b) {
  return ir::remainder(a, b);
}
Halide::Expr operator<(const std::same_as<Halide::Expr> auto& a, const std::same_as<Size> auto& b) {
  return a < ir::value_of(b);
}
Halide::Expr at_most(const std::same_as<Halide::Expr> auto& a, const Size& b) {
  return Halide::min(a, ir::value_of(b));
}

}  // namespace tilewright
