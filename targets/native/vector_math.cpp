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

/// Coefficients from the lowest power up. Terms are joined in pairs, as the processor would otherwise wait
/// for each multiply-add of one long chain.
Expr polynomial(Expr x, const std::vector<double>& coefficients) {
  std::vector<Expr> terms;
  terms.reserve(coefficients.size());
  for (const double coefficient : coefficients) terms.push_back(number(x, coefficient));
  for (; terms.size() > 1; x = strictly(Call::strict_mul, x, x)) {
    std::vector<Expr> joined;
    for (size_t index = 0; index < terms.size(); index += 2)
      joined.push_back(index + 1 < terms.size() ? terms[index + 1] * x + terms[index] : terms[index]);
    terms = std::move(joined);
  }
  return terms[0];
}

/// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
constexpr double kRounder = 12582912;

/// exp(x) = 2^(n - 1) * 2 exp(r), with n = round(x / ln 2). The one that is taken from n lets the last
/// product overflow just where exp does. Results under 2^-125 are flushed to zero.
Expr exponential(const Expr& argument) {
  constexpr double kLeast = -86.6;
  const Expr x = limited(argument, kLeast, 88.8);
  const Expr shifted = strictly(Call::strict_add, x * number(x, std::numbers::log2e), number(x, kRounder));
  const Expr n = strictly(Call::strict_sub, shifted, number(x, kRounder));
  // ln 2 in two parts, of which the first times n is exact.
  constexpr double kShortLn2 = 0.693359375;
  const Expr near = strictly(Call::strict_sub, x, n * number(x, kShortLn2));
  const Expr r = near - n * number(x, std::numbers::ln2 - kShortLn2);
  const Halide::Type bits = x.type().with_code(Halide::Type::UInt);
  const Expr scale = Halide::reinterpret(x.type(), (Halide::reinterpret(bits, shifted) + 126) << 23);
  const Expr twice = polynomial(r, {2, 2, 1, 2.0 / 6, 2.0 / 24, 2.0 / 120, 2.0 / 720});
  return select(strictly_less(argument, number(x, kLeast)), number(x, 0),
                strictly(Call::strict_mul, twice, scale));
}

/// 1 / (1 + 2^n * 2^f), where n + f = -x / ln 2. At n = 128 the power is infinite, and the result 0.
Expr sigmoid(const Expr& x) {
  const Expr t = limited(strictly(Call::strict_mul, x, number(x, -std::numbers::log2e)), -64, 128);
  // The bias of the exponent comes with the rounding.
  const Expr shifted = strictly(Call::strict_add, t, number(x, kRounder + 127));
  const Expr f =
      strictly(Call::strict_sub, t, strictly(Call::strict_sub, shifted, number(x, kRounder + 127)));
  const Halide::Type bits = x.type().with_code(Halide::Type::UInt);
  const Expr scale = Halide::reinterpret(x.type(), Halide::reinterpret(bits, shifted) << 23);
  // A least-squares fit on [-0.5, 0.5], within 1.1e-7 of 2^f.
  const Expr fraction =
      polynomial(f, {1, 0.693146856, 0.24022238, 0.0555089295, 0.00967169794, 0.00132186725});
  const Expr one = number(x, 1);
  return strictly(Call::strict_div, one,
                  strictly(Call::strict_add, strictly(Call::strict_mul, fraction, scale), one));
}

/// From its series near zero, where the exponential would cancel.
Expr hyperbolic_tangent(const Expr& argument) {
  const Expr x = limited(argument, -10, 10);
  const Expr magnitude = Halide::abs(x);
  const Expr near = x * polynomial(x * x, {1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835});
  const Expr far = 1 - 2 / (exponential(2 * magnitude) + 1);
  return select(magnitude < number(x, 0.3), near, x < number(x, 0), -far, far);
}

/// A rational fit on [-4, 4], within 3e-7 in float32. Beyond, erf rounds to 1.
Expr error_function(const Expr& argument) {
  const Expr x = limited(argument, -4, 4);
  const Expr square = strictly(Call::strict_mul, x, x);
  const Expr above = polynomial(
      square, {1.12837914, 0.193545803, 0.0531018502, 0.00388337841, 0.000284567142, 1.98678231e-06});
  const Expr below =
      polynomial(square, {1, 0.504858057, 0.115350312, 0.0152073184, 0.00118558043, 3.74202404e-05});
  return select(strictly_less(square, number(x, 16)),
                limited(strictly(Call::strict_div, x * above, below), -1, 1), x * number(x, 0.25));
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
    if (name == "sigmoid" && !single) {
      const Expr negated = strictly(Call::strict_mul, arguments[0], number(call, -1));
      const Expr power = Call::make(call->type, "exp", {negated}, Call::PureExtern);
      return strictly(Call::strict_div, number(call, 1), strictly(Call::strict_add, power, number(call, 1)));
    }
    const auto expansion = name == "exp"       ? exponential
                           : name == "sigmoid" ? sigmoid
                           : name == "tanh"    ? hyperbolic_tangent
                           : name == "erf"     ? error_function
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
