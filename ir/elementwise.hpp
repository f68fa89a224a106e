// The elementwise primitives as Halide expressions.
//
// Halide's simplifier assumes that there is no NaN or infinity and that signed integers never wrap. Data has
// all three, so floats go through strict operations here, and signed arithmetic through unsigned.
#pragma once

#include <Halide.h>

#include "core/tensor.hpp"
#include "ops/primitives.hpp"

namespace tilewright::ir {

using Halide::Expr;

/// The type in which a dtype is computed: half is computed as float.
Halide::Type compute_type(DType dtype);
/// The type in which a dtype lies in memory: bool takes a byte.
Halide::Type storage_type(DType dtype);

/// The one element of a tensor.
Expr literal(const Tensor& tensor);
Expr literal(Halide::Type type, double value);
/// The identities of Max and Min: the infinities for floats.
Expr lowest(Halide::Type type);
Expr highest(Halide::Type type);

Expr apply(ops::UnaryKind kind, const Expr& x);
Expr apply(ops::BinaryKind kind, const Expr& a, const Expr& b);
Expr convert(const Expr& x, DType to);

inline Expr add(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Add, a, b); }
inline Expr subtract(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Sub, a, b); }
inline Expr multiply(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Mul, a, b); }
inline Expr divide(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Div, a, b); }
inline Expr less(const Expr& a, const Expr& b) { return apply(ops::BinaryKind::Less, a, b); }

/// `value` where `condition` holds, else zero. `value` is not evaluated otherwise, so it may be one load that
/// would be out of bounds.
Expr zero_unless(const Expr& condition, const Expr& value);

}  // namespace tilewright::ir
