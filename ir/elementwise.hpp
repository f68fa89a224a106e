// The elementwise primitives as Halide expressions.
//
// Halide's simplifier assumes that there is no NaN or infinity and that signed integers never wrap. Data has
// all three, so floats go through strict operations here, and signed arithmetic through unsigned.
#pragma once

#include "core/tensor.hpp"
#include "ir/intrinsics.hpp"
#include "ops/primitives.hpp"

namespace tilewright::ir {

/// The type in which a dtype is computed: half is computed as float.
Halide::Type compute_type(DType dtype);
/// The type in which a dtype lies in memory: bool takes a byte.
Halide::Type storage_type(DType dtype);

/// The one element of a tensor.
Expr literal(const Tensor& tensor);
Expr literal(Halide::Type type, double value);

Expr apply(ops::UnaryKind kind, const Expr& x);
Expr apply(ops::BinaryKind kind, const Expr& a, const Expr& b);
Expr apply(const ops::Binary& op, const Expr& a, const Expr& b);
Expr convert(const Expr& x, DType to);

inline Expr add(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Add, a, b); }
inline Expr subtract(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Sub, a, b); }
inline Expr multiply(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Mul, a, b); }
inline Expr less(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Less, a, b); }

/// `value` where `condition` holds, else `fill`. Its loads are not made otherwise, so they may be out of
/// bounds then. They must not stand anywhere else in the expression.
Expr only_if(const Expr& condition, const Expr& value, const Expr& fill);
inline Expr zero_unless(const Expr& condition, const Expr& value) {
  return only_if(condition, value, literal(value.type(), 0));
}

}  // namespace tilewright::ir
