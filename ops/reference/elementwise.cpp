#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "ops/reference/reference.hpp"

namespace tilewright::reference {
namespace {

double apply(ops::UnaryKind kind, double x) {
  using enum ops::UnaryKind;
  switch (kind) {
    case Neg: return -x;
    case Abs: return std::abs(x);
    case Sign: return x > 0 ? 1 : (x < 0 ? -1 : x);
    case Floor: return std::floor(x);
    case Ceil: return std::ceil(x);
    case Round: return std::nearbyint(x);
    case Sqrt: return std::sqrt(x);
    case Exp: return std::exp(x);
    case Log: return std::log(x);
    case Sigmoid: return 1 / (1 + std::exp(-x));
    case Softplus: return greater(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Erf: return std::erf(x);
    case Tanh: return std::tanh(x);
    case Sin: return std::sin(x);
    case Cos: return std::cos(x);
    case Tan: return std::tan(x);
    case Asin: return std::asin(x);
    case Acos: return std::acos(x);
    case Atan: return std::atan(x);
    case Sinh: return std::sinh(x);
    case Cosh: return std::cosh(x);
    case Asinh: return std::asinh(x);
    case Acosh: return std::acosh(x);
    case Atanh: return std::atanh(x);
    case IsNan: return std::isnan(x) ? 1 : 0;
    case IsInf: return std::isinf(x) ? 1 : 0;
    case Not: break;
  }
  throw InternalError("Not reached the reference with floats");
}

template <typename T>
bool is_negative(T x) {
  return std::is_signed_v<T> && static_cast<int64_t>(x) < 0;
}

template <std::integral T>
T apply(ops::UnaryKind kind, T x) {
  using enum ops::UnaryKind;
  if (kind == Not) return ~x;
  if (kind == Sign) return is_negative(x) ? T(-1) : T(x != 0);
  return kind == Neg || is_negative(x) ? T(0 - static_cast<uint64_t>(x)) : x;
}

/// Turns the remainder of a truncating division into that of a flooring one.
template <typename T>
T with_sign_of(T divisor, T remainder) {
  return remainder != 0 && (remainder > 0) != (divisor > 0) ? remainder + divisor : remainder;
}

double apply_particular(ops::BinaryKind kind, double a, double b, int64_t /*bits*/) {
  using enum ops::BinaryKind;
  if (kind == Div) return a / b;
  if (kind == Pow) return std::pow(a, b);
  return kind == Mod ? with_sign_of(b, std::fmod(a, b)) : std::fmod(a, b);
}

template <std::integral T>
T apply_particular(ops::BinaryKind kind, T a, T b, int64_t bits) {
  using enum ops::BinaryKind;
  // The lowest value over -1 would trap.
  const bool by_minus_one = is_negative(b) && b == T(-1);
  const bool shifted_out = static_cast<uint64_t>(b) >= static_cast<uint64_t>(bits);
  switch (kind) {
    case Div: return b == 0 ? 0 : (by_minus_one ? apply(ops::UnaryKind::Neg, a) : a / b);
    case Mod: return b == 0 || by_minus_one ? 0 : with_sign_of(b, a % b);
    case Fmod: return b == 0 || by_minus_one ? 0 : a % b;
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return shifted_out ? 0 : static_cast<uint64_t>(a) << b;
    default: return shifted_out ? 0 : a >> b;
  }
}

template <typename T>
T apply(ops::BinaryKind kind, T a, T b, int64_t bits) {
  using enum ops::BinaryKind;
  switch (kind) {
    case Add: return Wrapping<T>(a) + Wrapping<T>(b);
    case Sub: return Wrapping<T>(a) - Wrapping<T>(b);
    case Mul: return Wrapping<T>(a) * Wrapping<T>(b);
    case Min: return lesser(a, b);
    case Max: return greater(a, b);
    case Equal: return a == b;
    case Less: return a < b;
    case LessEqual: return a <= b;
    default: return apply_particular(kind, a, b, bits);
  }
}

/// A wide copy that may be overwritten.
Tensor working_copy(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor.clone() : tensor.cast(dtype);
}

}  // namespace

Tensor run(const ops::Unary& op, Inputs in, const TensorType& result) {
  return widened(in[0].dtype(), [&]<typename T>(T) {
    Tensor wide = working_copy(in[0], dtype_of<T>());
    const bool logical = in[0].dtype() == DType::Bool;
    for (T& x : wide.values<T>()) x = logical ? T(x == 0) : apply(op.kind, x);
    return wide.cast(result.dtype);
  });
}

Tensor run(const ops::Binary& op, Inputs in, const TensorType& result) {
  return widened(in[0].dtype(), [&]<typename T>(T) {
    Tensor left = working_copy(broadcast(in[0], result.shape), dtype_of<T>());
    const Tensor right = broadcast(in[1].cast(dtype_of<T>()), result.shape);
    const int64_t bits = 8 * size_of(in[0].dtype());
    const T* b = right.values<T>().data();
    for (T& a : left.values<T>()) a = apply(op.kind, a, *b++, bits);
    return left.cast(result.dtype);
  });
}

Tensor run(const ops::Select&, Inputs in, const TensorType& result) {
  const Tensor condition = broadcast(in[0], result.shape);
  const Tensor chosen = broadcast(in[1], result.shape);
  Tensor output = broadcast(in[2], result.shape).clone();
  const int64_t width = size_of(result.dtype);
  const std::byte* source = chosen.bytes().data();
  std::byte* target = output.bytes().data();
  for (const std::byte flag : condition.bytes()) {
    if (flag != std::byte{0}) std::copy_n(source, width, target);
    source += width;
    target += width;
  }
  return output;
}

Tensor run(const ops::Cast& op, Inputs in, const TensorType&) { return in[0].cast(op.to); }

Tensor run(const ops::Range&, Inputs in, const TensorType& result) {
  const double step = in[2].to_doubles()[0];
  const double count = std::max(std::ceil((in[1].to_doubles()[0] - in[0].to_doubles()[0]) / step), 0.0);
  if (step == 0) throw InputError("a step cannot be 0");
  if (!(count <= kMaxTensorElements))
    throw InputError("a range of {} elements is past the limit of {}", count, kMaxTensorElements);
  return widened(result.dtype, [&]<typename T>(T) {
    using Sum = Wrapping<T>;
    const auto scalar = [](const Tensor& tensor) {
      return Sum(tensor.cast(dtype_of<T>()).template values<T>()[0]);
    };
    const Sum start = scalar(in[0]);
    const Sum delta = scalar(in[2]);
    Tensor output({dtype_of<T>(), {static_cast<int64_t>(count)}});
    Sum index = 0;
    for (T& value : output.values<T>()) value = start + delta * index++;
    return output.cast(result.dtype);
  });
}

}  // namespace tilewright::reference
