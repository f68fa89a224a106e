#include <cmath>
#include <numbers>

#include "relay_lite/builder.hpp"

namespace tilewright::build {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

Term beside(const Operand& operand, Term other) {
  return operand.number ? other.builder().scalar(*operand.number, other.dtype()) : operand.term;
}

/// The value of a constant with one element.
std::optional<double> single_value(Term term) {
  const std::optional<Tensor> tensor = term.constant();
  return tensor && tensor->size() == 1 ? std::optional(tensor->to_doubles()[0]) : std::nullopt;
}

}  // namespace

Term unary(UnaryKind kind, Term x) { return x.builder().add(ops::Unary{kind}, {x}); }

Term binary(BinaryKind kind, const Operand& a, const Operand& b) {
  const Term left = beside(a, b.term);
  const Term right = beside(b, a.term);
  const bool scales = kind == BinaryKind::Mul || kind == BinaryKind::Div;
  const bool shifts = kind == BinaryKind::Add || kind == BinaryKind::Sub;
  if ((scales || shifts) && right.type() == TensorType{left.dtype(), {}} &&
      single_value(right) == (scales ? 1 : 0))
    return left;
  return left.builder().add(ops::Binary{kind}, {left, right});
}

Term operator+(const Operand& a, const Operand& b) { return binary(BinaryKind::Add, a, b); }
Term operator-(const Operand& a, const Operand& b) { return binary(BinaryKind::Sub, a, b); }
Term operator*(const Operand& a, const Operand& b) { return binary(BinaryKind::Mul, a, b); }
Term operator/(const Operand& a, const Operand& b) { return binary(BinaryKind::Div, a, b); }
Term minimum(const Operand& a, const Operand& b) { return binary(BinaryKind::Min, a, b); }
Term maximum(const Operand& a, const Operand& b) { return binary(BinaryKind::Max, a, b); }
Term equal(const Operand& a, const Operand& b) { return binary(BinaryKind::Equal, a, b); }
Term less(const Operand& a, const Operand& b) { return binary(BinaryKind::Less, a, b); }
Term less_equal(const Operand& a, const Operand& b) { return binary(BinaryKind::LessEqual, a, b); }
Term operator&(Term a, Term b) { return binary(BinaryKind::And, a, b); }
Term operator|(Term a, Term b) { return binary(BinaryKind::Or, a, b); }

Term operator-(Term x) { return unary(UnaryKind::Neg, x); }
Term operator~(Term x) { return unary(UnaryKind::Not, x); }
Term abs(Term x) { return unary(UnaryKind::Abs, x); }
Term floor(Term x) { return unary(UnaryKind::Floor, x); }
Term sqrt(Term x) { return unary(UnaryKind::Sqrt, x); }
Term exp(Term x) { return unary(UnaryKind::Exp, x); }
Term log(Term x) { return unary(UnaryKind::Log, x); }
Term tanh(Term x) { return unary(UnaryKind::Tanh, x); }
Term sigmoid(Term x) { return unary(UnaryKind::Sigmoid, x); }

Term power(Term base, const Operand& exponent) {
  const Term term = beside(exponent, base);
  const std::optional<double> value = term.rank() <= base.rank() ? single_value(term) : std::nullopt;
  if (value == 1) return base;
  if (value == 2) return base * base;
  if (value == 3) return base * base * base;
  if (is_float(base.dtype())) return binary(BinaryKind::Pow, base, cast(term, base.dtype()));
  if (is_float(term.dtype())) return cast(power(cast(base, DType::Float64), term), base.dtype());
  // Square and multiply. Seven bits serve any result that fits in 64; larger exponents keep their parity for
  // -1.
  const Term magnitude = abs(cast(term, DType::Int64));
  const Term bits = minimum(magnitude, 126 + binary(BinaryKind::Mod, magnitude, 2));
  Term result = base.builder().scalar(1, base.dtype());
  Term square = base;
  for (int bit = 1; bit < 128; bit *= 2, square = square * square)
    result = select(equal(binary(BinaryKind::And, bits, bit), 0), result, result * square);
  return select(less(term, 0), select(equal(abs(base), 1), result, 0), result);
}

Term select(Term condition, const Operand& if_true, const Operand& if_false) {
  return condition.builder().add(ops::Select{},
                                 {condition, beside(if_true, if_false.term), beside(if_false, if_true.term)});
}

Term cast(Term x, DType dtype) { return x.dtype() == dtype ? x : x.builder().add(ops::Cast{dtype}, {x}); }

Term atan2(Term y, Term x) {
  // Dividing by -0 would turn the angle over.
  const Term angle = select(equal(y, 0), 0, unary(UnaryKind::Atan, y / select(equal(x, 0), 0, x)));
  return select(less(x, 0), select(less(y, 0), angle - std::numbers::pi, angle + std::numbers::pi), angle);
}

Term relu(Term x) { return maximum(x, 0); }

Term leaky_relu(Term x, const Operand& slope) { return select(less(x, 0), x * slope, x); }

Term clip(Term x, const Operand& lowest, const Operand& highest) {
  return minimum(maximum(x, lowest), highest);
}

Term elu(Term x, double alpha) { return select(less(x, 0), (exp(x) - 1) * alpha, x); }

Term gelu(Term x, bool tanh_approximation) {
  const Term curve = tanh_approximation ? tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi))
                                        : unary(UnaryKind::Erf, x * (1 / std::numbers::sqrt2));
  return x * 0.5 * (curve + 1);
}

Term silu(Term x) { return x * sigmoid(x); }

Term hard_sigmoid(Term x, double slope, double offset) { return clip(x * slope + offset, 0, 1); }

Term hard_swish(Term x) { return x * hard_sigmoid(x); }

}  // namespace tilewright::build
