#include "targets/native/vector_math.hpp"

#include <numbers>

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using Halide::select;
using Halide::strict_float;

// Each function first brings its argument into a finite range with strict comparisons, which take NaN to the
// lower end, so that the polynomial may use fused multiply-adds. The caller puts NaN back.

Expr number(const Expr& like, double value) { return make_const(like.type(), value); }

Expr strictly_less(const Expr& a, const Expr& b) {
  return Call::make(Halide::Bool(a.type().lanes()), Call::strict_lt, {a, b}, Call::PureIntrinsic);
}

Expr strictly(Call::IntrinsicOp operation, const Expr& a, const Expr& b) {
  return Call::make(a.type(), operation, {a, b}, Call::PureIntrinsic);
}

Expr limited(const Expr& x, double low, double high) {
  const Expr above = select(strictly_less(number(x, low), x), x, number(x, low));
  return select(strictly_less(above, number(x, high)), above, number(x, high));
}

/// Coefficients from the highest power down.
Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = number(x, coefficients[0]);
  for (size_t index = 1; index < coefficients.size(); ++index) sum = sum * x + number(x, coefficients[index]);
  return sum;
}

/// exp(x) = 2^(n - 1) * 2 exp(r), with n = round(x / ln 2). The one that is taken from n lets the last
/// product overflow just where exp does. Results under 2^-125 are flushed to zero.
Expr exponential(const Expr& argument) {
  constexpr double kLeast = -86.6;
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr double kRounder = 12582912;
  const Expr x = limited(argument, kLeast, 88.8);
  const Expr shifted = strictly(Call::strict_add, x * number(x, std::numbers::log2e), number(x, kRounder));
  const Expr n = strictly(Call::strict_sub, shifted, number(x, kRounder));
  // ln 2 in two parts, of which the first times n is exact.
  constexpr double kShortLn2 = 0.693359375;
  const Expr near = strictly(Call::strict_sub, x, n * number(x, kShortLn2));
  const Expr r = near - n * number(x, std::numbers::ln2 - kShortLn2);
  const Halide::Type bits = x.type().with_code(Halide::Type::UInt);
  const Expr scale = Halide::reinterpret(x.type(), (Halide::reinterpret(bits, shifted) + 126) << 23);
  const Expr twice = polynomial(r, {2.0 / 720, 2.0 / 120, 2.0 / 24, 2.0 / 6, 1, 2, 2});
  return select(strictly_less(argument, number(x, kLeast)), number(x, 0),
                strictly(Call::strict_mul, twice, scale));
}

/// An odd function from its series below `border`, and from `tail` of the magnitude above.
Expr odd_function(const Expr& x, double border, const std::vector<double>& series,
                  const std::function<Expr(const Expr&)>& tail) {
  const Expr magnitude = Halide::abs(x);
  const Expr far = tail(magnitude);
  return select(magnitude < number(x, border), x * polynomial(x * x, series), x < number(x, 0), -far, far);
}

Expr hyperbolic_tangent(const Expr& argument) {
  return odd_function(limited(argument, -10, 10), 0.3, {62.0 / 2835, -17.0 / 315, 2.0 / 15, -1.0 / 3, 1},
                      [](const Expr& x) { return 1 - 2 / (exponential(2 * x) + 1); });
}

/// The tail is formula 7.1.26 of Abramowitz and Stegun.
Expr error_function(const Expr& argument) {
  constexpr double kScale = 2 * std::numbers::inv_sqrtpi;
  return odd_function(
      limited(argument, -5, 5), 0.4, {kScale / 216, -kScale / 42, kScale / 10, -kScale / 3, kScale},
      [](const Expr& x) {
        const Expr t = 1 / (1 + number(x, 0.3275911) * x);
        return 1 - t * polynomial(t, {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592}) *
                       exponential(-x * x);
      });
}

class MathExpander : public IRMutator {
  using IRMutator::visit;

  /// Under fast-math, LLVM takes its own widening as a promise of a finite value, so this one works on the
  /// bits.
  Expr visit(const Cast* conversion) override {
    if (conversion->value.type().element_of() != Halide::Float(16)) return IRMutator::visit(conversion);
    return Halide::cast(conversion->type, float16_to_float32(mutate(conversion->value)));
  }

  Expr visit(const Call* call) override {
    if (call->call_type != Call::PureExtern) return IRMutator::visit(call);
    const std::string name = call->name.substr(0, call->name.rfind("_f"));
    // Halide has instructions for these.
    if (name == "floor" || name == "ceil" || name == "sqrt") return IRMutator::visit(call);
    const std::vector<Expr> arguments = mutate(call->args);
    const bool single = call->type.bits() == 32;
    const auto expansion = name == "exp"    ? exponential
                           : name == "tanh" ? hyperbolic_tangent
                           : name == "erf"  ? error_function
                                            : nullptr;
    if (!single || expansion == nullptr)
      return Call::make(call->type, single ? name + "f" : name, arguments, Call::PureExtern);
    const std::string argument = unique_name('x');
    const Expr x = Variable::make(call->type, argument);
    return Let::make(argument, arguments[0],
                     common_subexpression_elimination(select(strict_float(x == x), expansion(x), x)));
  }
};

}  // namespace

Stmt expand_math(const Stmt& body) { return MathExpander().mutate(body); }

}  // namespace tilewright::targets
