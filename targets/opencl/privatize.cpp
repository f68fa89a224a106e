#include "targets/opencl/privatize.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ir/kernel.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using Halide::Expr;

class Privatizer : public IRMutator {
 public:
  Privatizer(const std::map<std::string, Function>& functions, bool in_subgroup)
      : functions_(functions), in_subgroup_(in_subgroup) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (loop->for_type != ForType::GPUThread) return IRMutator::visit(loop);
    const ScopedValue<Expr> inside(
        thread_, is_const_one(loop->extent) ? Expr(0) : Variable::make(Halide::Int(32), loop->name));
    return IRMutator::visit(loop);
  }

  Stmt visit(const Realize* storage) override {
    const std::vector<std::string>& arguments = functions_.at(storage->name).args();
    const auto thread = std::ranges::find(arguments, ir::kThreadVariable);
    if (thread_.defined() || storage->memory_type != Halide::MemoryType::Register ||
        thread == arguments.end()) {
      return IRMutator::visit(storage);
    }
    const size_t axis = thread - arguments.begin();
    thread_axes_[storage->name] = axis;
    Halide::Region bounds = storage->bounds;
    bounds[axis] = {0, 1};
    return Realize::make(storage->name, storage->types, storage->memory_type, bounds, storage->condition,
                         mutate(storage->body));
  }

  /// A single thread, whose loop Halide may have removed, owns everything.
  bool is_own(const Expr& thread) const {
    return !thread_.defined() || is_const(thread_) || can_prove(thread == thread_);
  }

  Stmt visit(const Provide* write) override {
    const auto axis = thread_axes_.find(write->name);
    if (axis == thread_axes_.end()) return IRMutator::visit(write);
    std::vector<Expr> arguments = mutate(write->args);
    if (!is_own(std::exchange(arguments[axis->second], 0)))
      throw InternalError("a thread writes another's part of {}", write->name);
    return Provide::make(write->name, mutate(write->values), arguments, write->predicate);
  }

  Expr visit(const Call* read) override {
    const auto axis = thread_axes_.find(read->name);
    if (axis == thread_axes_.end() || read->call_type != Call::Halide) return IRMutator::visit(read);
    std::vector<Expr> arguments = mutate(read->args);
    const Expr owner = std::exchange(arguments[axis->second], 0);
    Expr value =
        Call::make(read->type, read->name, arguments, read->call_type, read->func, read->value_index);
    if (is_own(owner)) return value;
    if (!in_subgroup_)
      throw InternalError("a thread reads another's part of {}, which is in registers", read->name);
    return Call::make(read->type, kShuffleCall, {value, owner}, Call::Extern);
  }

  const std::map<std::string, Function>& functions_;
  bool in_subgroup_;
  Expr thread_;
  std::map<std::string, size_t> thread_axes_;
};

}  // namespace

Stmt privatize_registers(const Stmt& body, const std::map<std::string, Function>& functions,
                         bool in_subgroup) {
  return Privatizer(functions, in_subgroup).mutate(body);
}

}  // namespace tilewright::targets
