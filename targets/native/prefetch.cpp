#include "targets/native/prefetch.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

class PrefetchLowering : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    const ScopedValue<bool> fresh(issued_, false);
    return IRMutator::visit(loop);
  }

  Expr visit(const Call* call) override {
    if (call->name != ir::kPrefetchCall) return IRMutator::visit(call);
    const auto* repeated = call->args[1].as<Broadcast>();
    wanted_ = repeated != nullptr ? repeated->value : call->args[1];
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

}  // namespace tilewright::targets
