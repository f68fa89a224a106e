#include "targets/lower.hpp"

#include <set>

#include "core/error.hpp"
#include "targets/opencl/privatize.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

/// Turns the output function's tuples into guarded stores, and reads of the plan's buffers into loads.
class AccessBuffers : public IRMutator {
 public:
  AccessBuffers(const ir::Plan& plan, const ir::Kernel& kernel) : kernel_(kernel) {
    for (int buffer = 0; buffer < plan.buffers.size(); ++buffer) positions_[ir::buffer_name(buffer)] = buffer;
  }

  std::vector<int> used() const { return {used_.begin(), used_.end()}; }

 private:
  using IRMutator::visit;

  Halide::Parameter use(const std::string& name, Halide::Type type) {
    used_.insert(positions_.at(name));
    Halide::Parameter parameter(type, true, 1, name);
    parameter.set_host_alignment(Tensor::kAlignment);
    return parameter;
  }

  Expr visit(const Call* call) override {
    if (call->call_type != Call::Image) return IRMutator::visit(call);
    return Load::make(call->type, call->name, mutate(call->args[0]), {}, use(call->name, call->type),
                      const_true(), {});
  }

  Stmt visit(const Provide* provide) override {
    if (provide->name != kernel_.function.name()) return IRMutator::visit(provide);
    const std::string name = ir::buffer_name(kernel_.destination);
    const Expr value = mutate(provide->values[0]);
    Stmt store =
        Store::make(name, value, mutate(provide->values[1]), use(name, value.type()), const_true(), {});
    // `likely` gives a guard that differs between lanes a plain path for when all of them pass.
    for (size_t guard = provide->values.size() - 1; guard >= 2; --guard) {
      store = IfThenElse::make(Halide::likely(substitute_in_all_lets(provide->values[guard])), store);
    }
    return store;
  }

  const ir::Kernel& kernel_;
  std::map<std::string, int> positions_;
  std::set<int> used_;
};

/// Bounds are constants that the schedule worked out, so nothing is left to check at run time.
class StripMarkers : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const AssertStmt* /*check*/) override { return Evaluate::make(0); }
  Stmt visit(const Evaluate* /*marker*/) override { return Evaluate::make(0); }
  Stmt visit(const ProducerConsumer* marker) override { return mutate(marker->body); }
};

/// The loops of the kernel's function, with flat storage.
Stmt realize(const ir::Kernel& kernel, const Halide::Target& target, AccessBuffers& buffers) {
  const std::vector<Function> roots = {kernel.function.function()};
  auto [outputs, functions] = deep_copy(roots, build_environment(roots));
  Halide::Func(outputs[0]).compute_root().store_root();
  for (auto& [name, function] : functions) function.lock_loop_levels();
  const auto [order, fused_groups] = realization_order(outputs, functions);

  bool memoized = false;
  Stmt body = schedule_functions(outputs, fused_groups, functions, target, memoized);
  const FuncValueBounds value_bounds = compute_function_value_bounds(order, functions);
  body = bounds_inference(body, outputs, order, fused_groups, functions, value_bounds, target);
  body = simplify_correlated_differences(simplify(uniquify_variable_names(body), false));
  body = lower_safe_promises(allocation_bounds_inference(body, functions, value_bounds));

  body = buffers.mutate(body);
  if (target.has_gpu_feature()) body = privatize_registers(body, functions, kernel.subgroup_size > 0);
  return storage_flattening(simplify_correlated_differences(body), outputs, functions, target);
}

}  // namespace

LoweredKernel lower(const ir::Plan& plan, const ir::Kernel& kernel, const Halide::Target& target) {
  AccessBuffers buffers(plan, kernel);
  Stmt body = kernel.loops.defined() ? buffers.mutate(kernel.loops) : realize(kernel, target, buffers);
  body = simplify(StripMarkers().mutate(body));
  body = bound_constant_extent_loops(simplify_correlated_differences(body));
  body = simplify(vectorize_loops(unroll_loops(body), {}));
  body = rebase_loops_to_zero(remove_promises(remove_likelies(body)));
  body = simplify(remove_dead_allocations(flatten_nested_ramps(body)));
  return {body, buffers.used()};
}

int constant_extent(const Expr& extent, const std::string& name) {
  if (const auto value = as_const_int(extent)) return static_cast<int>(*value);
  throw InternalError("the extent of {} is not a constant", name);
}

}  // namespace tilewright::targets
