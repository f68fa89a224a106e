#include "ir/elementwise.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "ops/graph.hpp"

namespace tilewright::ir {
namespace {

using Halide::cast;
using Halide::select;
using Halide::Type;
using Halide::Internal::Call;
using ops::BinaryKind;
using ops::UnaryKind;

Expr strict(Call::IntrinsicOp operation, const Expr& a, const Expr& b) {
  const bool compares = operation == Call::strict_lt || operation == Call::strict_eq;
  return Call::make(compares ? Halide::Bool(a.type().lanes()) : a.type(), operation, {a, b},
                    Call::PureIntrinsic);
}

/// A function of the C library, named as Halide names them. Each target supplies its own.
Expr library(const std::string& name, const std::vector<Expr>& arguments) {
  const Type type = arguments[0].type();
  return Call::make(type, name + "_f" + std::to_string(type.bits()), arguments, Call::PureExtern);
}

Expr highest(Type type) { return literal(type, std::numeric_limits<double>::infinity()); }

Expr as_unsigned(const Expr& x) { return Halide::reinterpret(x.type().with_code(Type::UInt), x); }

template <typename Operation>
Expr wrapping(const Expr& a, const Expr& b, Operation operation) {
  if (!a.type().is_int() || a.type().bits() < 32) return operation(a, b);
  return Halide::reinterpret(a.type(), operation(as_unsigned(a), as_unsigned(b)));
}

Expr unordered(const Expr& x) { return !strict(Call::strict_eq, x, x); }

Expr extreme(const Expr& a, const Expr& b, bool largest) {
  if (a.type().is_bool()) return largest ? a || b : a && b;
  if (!a.type().is_float()) return largest ? Halide::max(a, b) : Halide::min(a, b);
  if (Halide::Internal::is_const(a) && !Halide::Internal::is_const(b)) return extreme(b, a, largest);
  // A NaN in `a` fails the comparison and stays. Against a constant that is all, and costs one instruction.
  const Expr takes_b = largest ? less(a, b) : less(b, a);
  return select(Halide::Internal::is_const(b) ? takes_b : takes_b || unordered(b), b, a);
}

Expr power(const Expr& base, const Expr& exponent) {
  if (const auto constant = Halide::Internal::as_const_float(exponent)) {
    if (*constant == 1) return base;
    if (*constant == 2) return multiply(base, base);
    if (*constant == 3) return multiply(multiply(base, base), base);
  }
  return library("pow", {base, exponent});
}

Expr integer_quotient(const Expr& a, const Expr& b) {
  if (a.type().is_uint()) return a / b;
  // Dividing the lowest value by -1 traps, as dividing by 0 does.
  const Expr trivial = b == 0 || b == -1;
  return select(trivial, multiply(a, b), Halide::div_round_to_zero(a, select(trivial, cast(a.type(), 1), b)));
}

Expr truncated_remainder(const Expr& a, const Expr& b) {
  if (a.type().is_float()) return library("fmod", {a, b});
  return select(b == 0, b, subtract(a, multiply(integer_quotient(a, b), b)));
}

Expr floored_remainder(const Expr& a, const Expr& b) {
  const Expr zero = literal(a.type(), 0);
  const Expr remainder = truncated_remainder(a, b);
  const Expr opposite = (less(remainder, zero) && less(zero, b)) || (less(zero, remainder) && less(b, zero));
  return select(opposite, add(remainder, b), remainder);
}

Expr shift(const Expr& a, const Expr& b, bool left) {
  const int bits = a.type().bits();
  const Expr amount = Halide::min(as_unsigned(b), bits - 1);
  const Expr shifted = left ? Halide::reinterpret(a.type(), as_unsigned(a) << amount) : a >> amount;
  return select(as_unsigned(b) < bits, shifted, literal(a.type(), 0));
}

/// Between float32 and float64. Halide's conversion promises LLVM a finite result, so it gets only values
/// that have one.
Expr change_precision(const Expr& x, Type to) {
  // From here on, a float64 rounds to float32's infinity.
  constexpr double kOverflow = 0x1.ffffffp127;
  const Expr zero = literal(x.type(), 0);
  const Expr finite =
      less(Halide::abs(x), to.bits() == 32 ? literal(x.type(), kOverflow) : highest(x.type()));
  return select(finite, cast(to, select(finite, x, zero)), less(x, zero),
                literal(to, -std::numeric_limits<double>::infinity()), less(zero, x), highest(to),
                literal(to, std::numeric_limits<double>::quiet_NaN()));
}

/// round(x) + offset, as quantising spells it, in a few instructions: adding 1.5 * 2^23 rounds to even, and
/// leaves the integer in the low bits. Nothing if `value` is anything else.
Expr rounded_and_saturated(const Expr& value, Type to) {
  const Call* sum = Call::as_intrinsic(value, {Call::strict_add});
  const std::optional<double> offset = sum != nullptr ? Halide::Internal::as_const_float(sum->args[1]) : 0;
  const Call* rounding = Call::as_intrinsic(sum != nullptr ? sum->args[0] : value, {Call::round});
  if (rounding == nullptr || value.type() != Halide::Float(32) || !offset || *offset != std::round(*offset) ||
      std::abs(*offset) > UINT16_MAX)
    return {};
  const Expr& x = rounding->args[0];
  const double least = to.is_int() ? -std::ldexp(1.0, to.bits() - 1) : 0;
  const Expr low = literal(x.type(), least - *offset),
             high = literal(x.type(), least + std::ldexp(1.0, to.bits()) - 1 - *offset);
  // NaN fails the first comparison, which for an unsigned type makes it 0.
  Expr above = select(less(low, x), x, low);
  if (to.is_int()) above = select(unordered(x), literal(x.type(), 0 - *offset), above);
  const Expr shifted = add(select(less(above, high), above, high), literal(x.type(), 0x1.8p23));
  const Expr bits =
      Halide::reinterpret<uint32_t>(shifted) + Expr(static_cast<uint32_t>(static_cast<int32_t>(*offset)));
  return Halide::reinterpret(to, cast(to.with_code(Type::UInt), bits));
}

Expr saturate(const Expr& x, Type to) {
  const double top = std::ldexp(1.0, to.is_int() ? to.bits() - 1 : to.bits());
  const Expr low = literal(x.type(), to.is_int() ? -top : 0);
  if (to.bits() <= 16) {
    if (Expr quick = rounded_and_saturated(x, to); quick.defined()) return quick;
    const Expr clamped = extreme(extreme(x, low, true), literal(x.type(), top - 1), false);
    return cast(to, cast<int32_t>(select(unordered(x), literal(x.type(), 0), clamped)));
  }
  const Expr high = literal(x.type(), top);
  const Expr inside = select(less(low, x) && less(x, high), x, literal(x.type(), 0));
  return select(apply(BinaryKind::LessEqual, high, x), to.max(), apply(BinaryKind::LessEqual, x, low),
                to.min(), cast(to, inside));
}

}  // namespace

Type storage_type(DType dtype) {
  const int bits = static_cast<int>(size_of(dtype)) * 8;
  if (is_float(dtype)) return Halide::Float(bits);
  return is_signed(dtype) ? Halide::Int(bits) : Halide::UInt(bits);
}

Type compute_type(DType dtype) {
  if (dtype == DType::Bool) return Halide::Bool();
  return storage_type(dtype == DType::Float16 ? DType::Float32 : dtype);
}

Expr literal(Type type, double value) {
  // The simplifier would treat these as ordinary numbers.
  if (type.is_float() && (!std::isfinite(value) || (value == 0 && std::signbit(value)))) {
    return type.bits() == 64
               ? Halide::reinterpret(type, Expr(std::bit_cast<uint64_t>(value)))
               : Halide::reinterpret(type, Expr(std::bit_cast<uint32_t>(static_cast<float>(value))));
  }
  return Halide::Internal::make_const(type, value);
}

Expr literal(const Tensor& tensor) {
  const Type type = compute_type(tensor.dtype());
  if (type.is_float()) return literal(type, tensor.to_doubles()[0]);
  return Halide::Internal::make_const(type, tensor.to_integers()[0]);
}

Expr apply(UnaryKind kind, const Expr& x) {
  const Type type = x.type();
  const auto number = [&](double value) { return literal(type, value); };
  switch (kind) {
    case UnaryKind::Neg: return type.is_float() ? multiply(x, number(-1)) : subtract(number(0), x);
    case UnaryKind::Abs:
      if (type.is_uint()) return x;
      return type.is_float() ? Halide::abs(x) : Halide::reinterpret(type, Halide::abs(x));
    case UnaryKind::Sign:
      if (type.is_uint()) return Halide::min(x, 1);
      return select(less(number(0), x), number(1), less(x, number(0)), number(-1), x);
    case UnaryKind::Not: return type.is_bool() ? !x : ~x;
    case UnaryKind::Round: return Halide::round(x);
    case UnaryKind::Softplus:
      return add(extreme(x, number(0), true),
                 library("log1p", {library("exp", {apply(UnaryKind::Neg, Halide::abs(x))})}));
    // Some mobile drivers give NaN for a large argument. Past 20, tanh is 1 even in float64.
    case UnaryKind::Tanh: return library("tanh", {extreme(extreme(x, number(-20), true), number(20), false)});
    case UnaryKind::IsNan: return unordered(x);
    case UnaryKind::IsInf: return strict(Call::strict_eq, Halide::abs(x), highest(type));
    default: break;
  }
  // The others have the C library's names.
  std::string name = op_name(ops::Unary{kind});
  name[0] = static_cast<char>(std::tolower(name[0]));
  return library(name, {x});
}

Expr apply(BinaryKind kind, const Expr& a, const Expr& b) {
  const bool real = a.type().is_float();
  const bool logical = a.type().is_bool();
  switch (kind) {
    case BinaryKind::Add: return real ? strict(Call::strict_add, a, b) : wrapping(a, b, std::plus<Expr>{});
    case BinaryKind::Sub: return real ? strict(Call::strict_sub, a, b) : wrapping(a, b, std::minus<Expr>{});
    case BinaryKind::Mul:
      return real ? strict(Call::strict_mul, a, b) : wrapping(a, b, std::multiplies<Expr>{});
    case BinaryKind::Div: return real ? strict(Call::strict_div, a, b) : integer_quotient(a, b);
    case BinaryKind::Mod: return floored_remainder(a, b);
    case BinaryKind::Fmod: return truncated_remainder(a, b);
    case BinaryKind::Pow: return power(a, b);
    case BinaryKind::Min: return extreme(a, b, false);
    case BinaryKind::Max: return extreme(a, b, true);
    case BinaryKind::And: return logical ? a && b : a & b;
    case BinaryKind::Or: return logical ? a || b : a | b;
    case BinaryKind::Xor: return logical ? a != b : a ^ b;
    case BinaryKind::ShiftLeft: return shift(a, b, true);
    case BinaryKind::ShiftRight: return shift(a, b, false);
    case BinaryKind::Equal: return real ? strict(Call::strict_eq, a, b) : a == b;
    case BinaryKind::Less:
      if (logical) return !a && b;
      return real ? strict(Call::strict_lt, a, b) : a < b;
    case BinaryKind::LessEqual:
      if (logical) return !a || b;
      // Halide compiles even a strict a <= b as !(b < a), which NaN satisfies.
      return real ? less(a, b) || strict(Call::strict_eq, a, b) : a <= b;
  }
  throw InternalError("unknown binary operation {}", static_cast<int>(kind));
}

Expr apply(const ops::Binary& op, const Expr& a, const Expr& b) {
  if (!op.exact || !a.type().is_float() || (op.kind != BinaryKind::Mul && op.kind != BinaryKind::Div))
    return apply(op.kind, a, b);
  return call(op.kind == BinaryKind::Mul ? kExactProductCall : kExactQuotientCall, a.type(), {a, b});
}

Expr convert(const Expr& x, DType to) {
  const Type from = x.type();
  const Type type = compute_type(to);
  if (to == DType::Float16) return cast(type, cast(storage_type(to), convert(x, DType::Float32)));
  if (from == type) return x;
  if (type.is_bool()) return !apply(BinaryKind::Equal, x, literal(from, 0));
  if (type.is_float() && from.is_float()) return change_precision(x, type);
  if (type.is_float() || type.can_represent(from)) return cast(type, x);
  if (from.is_float()) return saturate(x, type);
  return Halide::reinterpret(type, cast(type.with_code(Type::UInt), x));
}

}  // namespace tilewright::ir
