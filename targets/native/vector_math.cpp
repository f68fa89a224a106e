#include "targets/native/passes.hpp"

#include <numbers>

#include "ir/elementwise.hpp"
#include "ir/intrinsics.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using Halide::select;
using Halide::strict_float;

// Each function first brings its argument into a finite range with strict comparisons, which take NaN to the
// lower end, so that the polynomial may use fused multiply-adds. The caller puts NaN back.

Expr number(const Expr& like, double value) { return make_const(like.type(), value); }

Expr divide(const Expr& a, const Expr& b) { return ir::apply(ops::BinaryKind::Div, a, b); }

Expr limited(const Expr& x, double low, double high) {
  const Expr above = select(ir::less(number(x, low), x), x, number(x, low));
  return select(ir::less(above, number(x, high)), above, number(x, high));
}

/// Coefficients from the lowest power up. Terms are joined in pairs, as the processor would otherwise wait
/// for each multiply-add of one long chain.
Expr polynomial(Expr x, const std::vector<double>& coefficients) {
  std::vector<Expr> terms;
  terms.reserve(coefficients.size());
  for (const double coefficient : coefficients) terms.push_back(number(x, coefficient));
  for (; terms.size() > 1; x = ir::multiply(x, x)) {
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
  const Expr shifted = ir::add(x * number(x, std::numbers::log2e), number(x, kRounder));
  const Expr n = ir::subtract(shifted, number(x, kRounder));
  // ln 2 in two parts, of which the first times n is exact.
  constexpr double kShortLn2 = 0.693359375;
  const Expr near = ir::subtract(x, n * number(x, kShortLn2));
  const Expr r = near - n * number(x, std::numbers::ln2 - kShortLn2);
  const Halide::Type bits = x.type().with_code(Halide::Type::UInt);
  const Expr scale = Halide::reinterpret(x.type(), (Halide::reinterpret(bits, shifted) + 126) << 23);
  const Expr twice = polynomial(r, {2, 2, 1, 2.0 / 6, 2.0 / 24, 2.0 / 120, 2.0 / 720});
  return select(ir::less(argument, number(x, kLeast)), number(x, 0), ir::multiply(twice, scale));
}

/// 2^t as 2^n * 2^f, for t from -127, where it is 0, to 128, where it is infinite.
Expr power_of_two(const Expr& t) {
  // The bias of the exponent comes with the rounding.
  const Expr shifted = ir::add(t, number(t, kRounder + 127));
  const Expr f = ir::subtract(t, ir::subtract(shifted, number(t, kRounder + 127)));
  const Halide::Type bits = t.type().with_code(Halide::Type::UInt);
  const Expr scale = Halide::reinterpret(t.type(), Halide::reinterpret(bits, shifted) << 23);
  // A least-squares fit on [-0.5, 0.5], within 1.1e-7 of 2^f.
  return ir::multiply(polynomial(f, {1, 0.693146856, 0.24022238, 0.0555089295, 0.00967169794, 0.00132186725}),
                      scale);
}

Expr sigmoid(const Expr& x) {
  const Expr t = limited(ir::multiply(x, number(x, -std::numbers::log2e)), -64, 128), one = number(x, 1);
  return divide(one, ir::add(power_of_two(t), one));
}

/// See ir::kDecayCall.
Expr decay(const Expr& x) {
  const Expr t = ir::multiply(x, number(x, std::numbers::log2e)), least = number(x, -127);
  return power_of_two(select(ir::less(least, t), t, least));
}

/// From its series near zero, where the exponential would cancel.
Expr hyperbolic_tangent(const Expr& argument) {
  const Expr x = limited(argument, -10, 10);
  const Expr magnitude = Halide::abs(x);
  const Expr near = x * polynomial(x * x, {1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835});
  const Expr far = 1 - 2 / (exponential(2 * magnitude) + 1);
  return select(magnitude < number(x, 0.3), near, x < number(x, 0), -far, far);
}

/// A rational fit on [-4, 4], within 3e-7 in float32. Beyond, erf rounds to 1, and by 4.2 the fit is safely
/// above that.
Expr error_function(const Expr& argument) {
  const Expr x = limited(argument, -4.2, 4.2);
  const Expr square = ir::multiply(x, x);
  const Expr above = polynomial(
      square, {1.12837914, 0.193545803, 0.0531018502, 0.00388337841, 0.000284567142, 1.98678231e-06});
  const Expr below =
      polynomial(square, {1, 0.504858057, 0.115350312, 0.0152073184, 0.00118558043, 3.74202404e-05});
  return limited(divide(x * above, below), -1, 1);
}

/// Under fast-math, LLVM takes its own widening of a float16 as a promise of a finite value. So only the
/// factors of a sum of products, which are assumed finite, get the instruction, and the rest is worked out on
/// the bits. Unless the processor `converts`, Halide would emulate that just as is done here, but warn.
class HalfConverter : public IRMutator {
 public:
  explicit HalfConverter(bool converts) : converts_(converts) {}

 private:
  using IRMutator::visit;

  Expr visit(const Cast* conversion) override {
    const Expr value = mutate(conversion->value);
    const Halide::Type type = conversion->type;
    if (type.element_of() == Halide::Float(16) && !(converts_ && value.type().is_float())) {
      const Expr single = Halide::cast(Halide::Float(32, type.lanes()), value);
      return converts_ ? Halide::cast(type, single) : float32_to_float16(single);
    }
    return Halide::cast(type,
                        value.type().element_of() == Halide::Float(16) ? float16_to_float32(value) : value);
  }

  /// Other products of data are strict, and so are calls.
  Expr visit(const Mul* product) override { return Mul::make(factor(product->a), factor(product->b)); }

  Expr factor(const Expr& value) {
    if (const auto* repeated = value.as<Broadcast>())
      return Broadcast::make(factor(repeated->value), repeated->lanes);
    if (const auto* call = value.as<Call>(); call != nullptr && call->name == ir::kPrefetchCall)
      return ir::call(ir::kPrefetchCall, call->type, {factor(call->args[0]), call->args[1]});
    const auto* conversion = value.as<Cast>();
    const bool widens = converts_ && conversion != nullptr &&
                        conversion->type.element_of() == Halide::Float(32) &&
                        conversion->value.as<Load>() != nullptr;
    return widens ? Cast::make(conversion->type, mutate(conversion->value)) : mutate(value);
  }

  bool converts_;
};

Expr expanded(const Call& call) {
  const std::string name = call.name.substr(0, call.name.rfind("_f"));
  // Halide has instructions for these three.
  if (call.call_type != Call::PureExtern || name == "floor" || name == "ceil" || name == "sqrt") return &call;
  if (name == ir::kExactProductCall) return ir::multiply(call.args[0], call.args[1]);
  if (name == ir::kExactQuotientCall) return divide(call.args[0], call.args[1]);
  const bool single = call.type.bits() == 32;
  if (name == "sigmoid" && !single) {
    const Expr negated = ir::multiply(call.args[0], number(&call, -1)), one = number(&call, 1);
    return divide(one, ir::add(Call::make(call.type, "exp", {negated}, Call::PureExtern), one));
  }
  static const std::map<std::string, Expr (*)(const Expr&)> kExpansions = {{"exp", exponential},
                                                                           {ir::kDecayCall, decay},
                                                                           {"sigmoid", sigmoid},
                                                                           {"tanh", hyperbolic_tangent},
                                                                           {"erf", error_function}};
  if (!single || !kExpansions.contains(name))
    return Call::make(call.type, single ? name + "f" : name, call.args, Call::PureExtern);
  const std::string argument = unique_name('x');
  const Expr x = Variable::make(call.type, argument);
  return Let::make(
      argument, call.args[0],
      common_subexpression_elimination(select(strict_float(x == x), kExpansions.at(name)(x), x)));
}

}  // namespace

Stmt expand_math(const Stmt& body, const Halide::Target& target) {
  const bool converts = target.features_any_of({Halide::Target::F16C, Halide::Target::ARMFp16});
  return HalfConverter(converts).mutate(rewrite<Call>(body, expanded));
}

}  // namespace tilewright::targets
