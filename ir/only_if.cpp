#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

using namespace Halide::Internal;

Expr guarded(const Expr& condition, const Expr& value, const Expr& fill) {
  return Call::make(value.type(), Call::if_then_else, {condition, value, Halide::cast(value.type(), fill)},
                    Call::PureIntrinsic);
}

class LoadGuard : public IRGraphMutator {
 public:
  explicit LoadGuard(Expr condition) : condition_(std::move(condition)) {}

 protected:
  using IRGraphMutator::visit;

  Expr visit(const Load* load) override { return guarded(condition_, load, 0); }

  Expr visit(const Call* call) override {
    if (!call->is_intrinsic(Call::if_then_else)) return IRGraphMutator::visit(call);
    return guarded(condition_ && call->args[0], call->args[1], mutate(call->args[2]));
  }

 private:
  Expr condition_;
};

}  // namespace

Expr only_if(const Expr& condition, const Expr& value, const Expr& fill) {
  if (is_const_one(condition)) return value;
  // Halide lifts what stands twice, such as the operand of a ReLU, out of any condition.
  LoadGuard guard(condition);
  const Expr shared = common_subexpression_elimination(value);
  for (const Let* let = shared.as<Let>(); let != nullptr; let = let->body.as<Let>()) {
    if (!guard.mutate(let->value).same_as(let->value))
      return Halide::select(condition, guard.mutate(value), Halide::cast(value.type(), fill));
  }
  return guarded(condition, value, fill);
}

}  // namespace tilewright::ir
