#include "targets/native/passes.hpp"

#include "ir/intrinsics.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

Expr scalar_of(const Expr& uniform) {
  return uniform.as<Broadcast>() != nullptr ? uniform.as<Broadcast>()->value : uniform;
}

class PrefetchLowering : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    const ScopedValue<bool> fresh(issued_, false);
    return IRMutator::visit(loop);
  }

  Expr visit(const Call* call) override {
    if (call->name != ir::kPrefetchCall) return IRMutator::visit(call);
    wanted_ = scalar_of(call->args[1]);
    if (call->args.size() > 2) issued_ = false;
    return mutate(call->args[0]);
  }

  Stmt visit(const Store* store) override {
    wanted_ = Expr();
    Stmt plain = IRMutator::visit(store);
    if (!wanted_.defined() || std::exchange(issued_, true)) return plain;
    // The address may use variables that are bound inside the stored value.
    mutate(substitute_in_all_lets(store->value));
    const Load& load = *wanted_.as<Load>();
    const Expr buffer = Variable::make(Halide::Handle(), load.name);
    return Block::make(
        Evaluate::make(Call::make(load.type, Call::prefetch, {buffer, load.index, 1, 1}, Call::Intrinsic)),
        plain);
  }

  Expr wanted_;
  bool issued_ = false;
};

}  // namespace

Stmt lower_prefetches(const Stmt& body) { return PrefetchLowering().mutate(body); }

Stmt lower_dots(const Stmt& body) {
  return rewrite<Call>(body, [](const Call& call) -> Expr {
    const int lanes = call.type.lanes();
    if (call.name == ir::kPairAtCall) {
      const Load& first = *scalar_of(call.args[0]).as<Load>();
      const Expr both = Load::make(Halide::Int(16, 2), first.name, Ramp::make(first.index, 1, 2), {},
                                   first.param, const_true(2), {});
      const Expr word = Halide::reinterpret(Halide::Int(32), both);
      return lanes == 1 ? word : Broadcast::make(word, lanes);
    }
    if (call.name.starts_with(ir::kNativeDot)) {
      const Halide::Type bytes = Halide::Int(8, 4 * lanes),
                         left = call.name == ir::dot_call(ir::kNativeDot, true)
                                    ? bytes.with_code(Halide::Type::UInt)
                                    : bytes;
      const Expr products = Halide::widening_mul(Halide::reinterpret(left, call.args[0]),
                                                 Halide::reinterpret(bytes, call.args[1]));
      return call.args[2] +
             VectorReduce::make(VectorReduce::Add, Halide::cast(Halide::Int(32, 4 * lanes), products), lanes);
    }
    if (call.name == ir::kSmallDotCall) {
      // The sums of pairs never saturate, but that is the instruction which there is.
      const Expr products =
          Halide::widening_mul(Halide::reinterpret(Halide::UInt(8, 4 * lanes), call.args[0]),
                               Halide::reinterpret(Halide::Int(8, 4 * lanes), call.args[1]));
      const Expr pairs = VectorReduce::make(VectorReduce::SaturatingAdd, products, 2 * lanes);
      return call.args[2] +
             VectorReduce::make(VectorReduce::Add, Halide::cast(Halide::Int(32, 2 * lanes), pairs), lanes);
    }
    if (call.name != ir::kPairProductCall) return &call;
    const auto halves = [&](int word) {
      const Expr& both = call.args[word];
      return Halide::cast(Halide::Int(16, 2 * lanes),
                          Halide::reinterpret(Halide::Int(both.type().bits() / 2, 2 * lanes), both));
    };
    return VectorReduce::make(VectorReduce::Add, Halide::widening_mul(halves(0), halves(1)), lanes);
  });
}

}  // namespace tilewright::targets
