// Lets C++ write tensor expressions as Python does. A number takes the dtype of the expression beside it.
#pragma once

#include "ops/te/expression.hpp"

namespace tilewright::te {

inline Expr operator+(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Div, a, b); }
inline Expr operator&(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::And, a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Or, a, b); }

inline Expr operator+(const Expr& a, double b) { return b == 0 ? a : a + constant(b, a->dtype); }
inline Expr operator-(const Expr& a, double b) { return a + -b; }
inline Expr operator-(double a, const Expr& b) { return constant(a, b->dtype) - b; }
inline Expr operator*(const Expr& a, double b) { return b == 1 ? a : a * constant(b, a->dtype); }
inline Expr operator/(const Expr& a, double b) { return a / constant(b, a->dtype); }
inline Expr operator/(double a, const Expr& b) { return constant(a, b->dtype) / b; }
inline Expr operator%(const Expr& a, double b) {
  return apply(ops::BinaryKind::Mod, a, constant(b, a->dtype));
}
inline Expr minimum(const Expr& a, double b) { return apply(ops::BinaryKind::Min, a, constant(b, a->dtype)); }
inline Expr maximum(const Expr& a, double b) { return apply(ops::BinaryKind::Max, a, constant(b, a->dtype)); }
inline Expr below(const Expr& a, double b) { return apply(ops::BinaryKind::Less, a, constant(b, a->dtype)); }

// The same for sizes, which may be live.
inline Expr number(const Size& value, DType dtype) {
  if (value.is_fixed()) return constant(static_cast<double>(value.fixed()), dtype);
  return dtype == DType::Int32 ? number(value) : te::apply(ops::Cast{dtype}, {number(value)});
}
inline Expr operator+(const Expr& a, const Size& b) { return b == 0 ? a : a + number(b, a->dtype); }
inline Expr operator-(const Expr& a, const Size& b) { return a + -b; }
inline Expr operator-(const Size& a, const Expr& b) { return number(a, b->dtype) - b; }
inline Expr operator*(const Expr& a, const Size& b) { return b == 1 ? a : a * number(b, a->dtype); }
inline Expr operator/(const Expr& a, const Size& b) { return a / number(b, a->dtype); }
inline Expr operator%(const Expr& a, const Size& b) {
  return apply(ops::BinaryKind::Mod, a, number(b, a->dtype));
}
inline Expr below(const Expr& a, const Size& b) {
  return apply(ops::BinaryKind::Less, a, number(b, a->dtype));
}
inline Expr clip(const Expr& x, const Size& low, const Size& high) {
  return apply(ops::BinaryKind::Max, apply(ops::BinaryKind::Min, x, number(high, x->dtype)),
               number(low, x->dtype));
}
/// low <= x < end.
inline Expr within(const Expr& x, const Size& low, const Size& end) {
  return apply(ops::BinaryKind::LessEqual, number(low, x->dtype), x) & below(x, end);
}

inline Expr unary(ops::UnaryKind kind, const Expr& x) { return te::apply(ops::Unary{kind}, {x}); }
inline Expr cast(const Expr& x, DType to) { return x->dtype == to ? x : te::apply(ops::Cast{to}, {x}); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return te::apply(ops::Select{}, {condition, a, b});
}

}  // namespace tilewright::te
