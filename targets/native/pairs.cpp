#include "targets/native/pairs.hpp"

#include "ir/pairs.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

class PairLowering : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* call) override {
    const int lanes = call->type.lanes();
    if (call->name == ir::kPairAtCall) {
      const auto* repeated = call->args[0].as<Broadcast>();
      const Load& first = *(repeated != nullptr ? repeated->value : call->args[0]).as<Load>();
      const Expr both = Load::make(Halide::Int(16, 2), first.name, Ramp::make(first.index, 1, 2), {},
                                   first.param, const_true(2), {});
      const Expr word = Halide::reinterpret(Halide::Int(32), both);
      return lanes == 1 ? word : Broadcast::make(word, lanes);
    }
    if (call->name != ir::kPairProductCall) return IRMutator::visit(call);
    const auto halves = [&](const Expr& word) {
      return Halide::reinterpret(Halide::Int(16, 2 * lanes), mutate(word));
    };
    return VectorReduce::make(VectorReduce::Add,
                              Halide::widening_mul(halves(call->args[0]), halves(call->args[1])), lanes);
  }
};

}  // namespace

Stmt lower_pairs(const Stmt& body) { return PairLowering().mutate(body); }

}  // namespace tilewright::targets
