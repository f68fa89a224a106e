#include "targets/opencl/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

class BlockReader : public IRMutator {
 public:
  explicit BlockReader(int width) : width_(width) {}

 private:
  using IRMutator::visit;

  /// With the variables that depend on the thread written out.
  Expr expanded(const Expr& expression) const { return substitute(per_thread_, expression); }
  bool varies(const Expr& expression) const { return expr_uses_var(expanded(expression), thread_); }

  template <typename Node>
  auto visit_if(bool uniform, const Node* node) {
    const ScopedValue<bool> inside(together_, together_ && uniform);
    return IRMutator::visit(node);
  }

  template <typename Node>
  auto visit_binding(const Node* binding) {
    if (varies(binding->value)) per_thread_[binding->name] = expanded(binding->value);
    auto result = IRMutator::visit(binding);
    per_thread_.erase(binding->name);
    return result;
  }

  Stmt visit(const For* loop) override {
    if (loop->for_type != ForType::GPUThread) return IRMutator::visit(loop);
    const ScopedValue<std::string> thread(thread_, loop->name);
    const ScopedValue<bool> inside(together_, is_const(loop->extent, width_));
    return IRMutator::visit(loop);
  }
  Stmt visit(const LetStmt* binding) override { return visit_binding(binding); }
  Expr visit(const Let* binding) override { return visit_binding(binding); }
  Stmt visit(const IfThenElse* branch) override { return visit_if(!varies(branch->condition), branch); }
  Expr visit(const Call* call) override {
    return visit_if(!call->is_intrinsic(Call::if_then_else) || !varies(call->args[0]), call);
  }

  Expr visit(const Load* load) override {
    const bool is_global_word = load->param.defined() && load->type.is_scalar() && load->type.bits() == 32;
    if (together_ && is_global_word && is_const_one(load->predicate)) {
      const Expr base = simplify(expanded(load->index) - ir::counter(thread_));
      if (!expr_uses_var(base, thread_)) {
        return Call::make(load->type, kBlockReadCall,
                          {Load::make(load->type, load->name, base, {}, load->param, const_true(), {})},
                          Call::Extern);
      }
    }
    return IRMutator::visit(load);
  }

  int width_;
  std::string thread_;
  bool together_ = false;
  std::map<std::string, Expr> per_thread_;
};

}  // namespace

Stmt use_block_reads(const Stmt& body, int width) { return BlockReader(width).mutate(body); }

}  // namespace tilewright::targets
