// Moves arithmetic from float32 to float16 where that gives the same result.
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

bool is_half(const Expr& value) { return value.type().element_of() == Halide::Float(16); }

/// Works on an expression whose lets are written out, so that equal parts are the same node.
class Narrower : public IRGraphMutator {
  using IRGraphMutator::visit;

  Expr visit(const Cast* cast) override {
    const Expr value = mutate(cast->value);
    return is_half(cast) && value.type().element_of() == Halide::Float(32) ? rounded(value).value
                                                                           : Cast::make(cast->type, value);
  }

  struct Rounded {
    Expr value;
    /// Whether rounding changed nothing.
    bool is_exact = false;
  };

  Rounded rounded(const Expr& value) {
    if (!known_.contains(value)) known_[value] = round(value);
    return known_[value];
  }

  Rounded round(const Expr& value) {
    const Halide::Type type = Halide::Float(16, value.type().lanes());
    if (const auto* cast = value.as<Cast>(); cast != nullptr && is_half(cast->value))
      return {cast->value, true};
    if (const auto* repeated = value.as<Broadcast>()) {
      const Rounded one = rounded(repeated->value);
      return {Broadcast::make(one.value, repeated->lanes), one.is_exact};
    }
    if (const auto* number = value.as<FloatImm>()) {
      const Halide::float16_t near(number->value);
      if (static_cast<double>(near) == number->value) return {near, true};
    }
    if (const auto* choice = value.as<Select>(); choice != nullptr && is_clamp(*choice)) {
      // Rounding keeps the order of two numbers, unless it makes them equal.
      const Rounded a = rounded(choice->true_value), b = rounded(choice->false_value);
      const bool takes_least = graph_equal(choice->condition.as<Call>()->args[0], choice->true_value);
      const Expr test =
          Call::make(choice->condition.type(), Call::strict_lt,
                     {takes_least ? a.value : b.value, takes_least ? b.value : a.value}, Call::PureIntrinsic);
      return {Select::make(test, a.value, b.value), a.is_exact && b.is_exact};
    }
    const auto* call = value.as<Call>();
    if (call != nullptr && call->is_intrinsic(Call::if_then_else) && call->args.size() == 3) {
      const Rounded a = rounded(call->args[1]), b = rounded(call->args[2]);
      return {Call::make(type, Call::if_then_else, {call->args[0], a.value, b.value}, Call::PureIntrinsic),
              a.is_exact && b.is_exact};
    }
    // Float32 has over twice the bits, so one operation on halves rounds alike either way.
    if (call != nullptr && call->is_intrinsic({Call::strict_add, Call::strict_sub, Call::strict_mul})) {
      const Rounded a = rounded(call->args[0]), b = rounded(call->args[1]);
      if (a.is_exact && b.is_exact)
        return {Call::make(type, call->name, {a.value, b.value}, call->call_type)};
    }
    return {Cast::make(type, value)};
  }

  /// Whether it picks one of the two values that it compares.
  static bool is_clamp(const Select& choice) {
    const auto* test = choice.condition.as<Call>();
    if (test == nullptr || !test->is_intrinsic(Call::strict_lt)) return false;
    const auto picks = [&](const Expr& a, const Expr& b) {
      return graph_equal(a, choice.true_value) && graph_equal(b, choice.false_value);
    };
    return picks(test->args[0], test->args[1]) || picks(test->args[1], test->args[0]);
  }

  std::map<Expr, Rounded, Halide::ExprCompare> known_;
};

}  // namespace

Stmt narrow_to_half(const Stmt& body) {
  return rewrite<Store>(body, [](const Store& store) -> Stmt {
    if (!is_half(store.value)) return &store;
    const Expr value =
        common_subexpression_elimination(Narrower().mutate(substitute_in_all_lets(store.value)));
    return Store::make(store.name, value, store.index, store.param, store.predicate, store.alignment);
  });
}

}  // namespace tilewright::targets
