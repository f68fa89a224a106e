// Rewrites a kernel's indices for compilers that hoist and share nothing themselves.
#include "ir/intrinsics.hpp"
#include "targets/opencl/index_graph.hpp"
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using Sum = IndexGraph::Sum;

class AddressWriter : public IRMutator {
 public:
  AddressWriter(IndexGraph& graph, int threads) : graph_(graph), threads_(threads) {}

  using IRMutator::mutate;

  Expr mutate(const Expr& expression) override {
    Expr result = IRMutator::mutate(expression);
    const Expr index = result.defined() ? graph_.find(result) : Expr();
    return index.defined() ? index : result;
  }

 private:
  using IRMutator::visit;

  Expr launch_value(const std::string& name) {
    Expr& value = launch_values_[name];
    if (!value.defined()) value = graph_.counter(name, 0);
    return value;
  }

  Expr visit(const Variable* variable) override {
    const Expr* value = scope_.find(variable->name);
    if (value == nullptr) return launch_value(variable->name);
    return value->defined() ? *value : variable;
  }

  bool is_index(const Expr& value) const {
    if (const auto* ramp = value.as<Ramp>()) return is_index(ramp->base) && is_index(ramp->stride);
    if (const auto* repeated = value.as<Broadcast>()) return is_index(repeated->value);
    return graph_.sum_of(value).has_value();
  }

  template <typename Binding>
  auto visit_binding(const Binding* binding) {
    const Expr value = mutate(binding->value);
    const ScopedBinding<Expr> bound(scope_, binding->name, is_index(value) ? value : Expr());
    auto body = mutate(binding->body);
    return is_index(value) ? body : Binding::make(binding->name, value, body);
  }
  Expr visit(const Let* binding) override { return visit_binding(binding); }
  Stmt visit(const LetStmt* binding) override { return visit_binding(binding); }

  Stmt visit(const For* loop) override {
    if (loop->for_type != ForType::Serial) {
      const bool is_threads = loop->for_type == ForType::GPUThread;
      const Expr place = launch_value(is_threads ? "thread" : "group");
      const ScopedBinding<Expr> bound(scope_, loop->name, place);
      const Stmt body = mutate(loop->body);
      return is_threads && constant_extent(*loop) < threads_
                 ? IfThenElse::make(graph_.find(LT::make(place, loop->extent)), body)
                 : body;
    }
    const Expr extent = mutate(loop->extent);
    const ScopedValue<int> inside(level_, level_ + 1);
    const Expr counter = graph_.counter(loop->name, level_);
    const ScopedBinding<Expr> bound(scope_, loop->name, counter);
    const bool is_innermost =
        std::ranges::count(nodes_in<For>(loop->body), ForType::Serial, &For::for_type) == 0;
    const ScopedValue<Expr> stepping(stepped_, is_innermost ? counter : Expr());
    return For::make(loop->name, 0, extent, loop->for_type, loop->partition_policy, loop->device_api,
                     mutate(loop->body));
  }

  /// `sum` as a constant offset from a position in `array`, which moves with the loop where it can. Without
  /// an array it is a plain number.
  Expr from_cursor(const std::string& array, Sum sum) {
    const int offset = static_cast<int>(std::exchange(sum.constant, 0));
    Sum start = sum;
    const auto moving = start.terms.extract(graph_.position_of(stepped_).value_or(-1));
    Expr cursor = graph_.of_sum(sum);
    if (moving && graph_.level_of(start) < level_) {
      // The counter's number tells one loop's cursors from another's.
      cursor = graph_.insert(
          ir::call(kCursorCall, Halide::Int(32),
                   {array, graph_.of_sum(start), static_cast<int>(moving.mapped()), moving.key()}),
          level_ - 1);
    } else if (!array.empty() && !sum.terms.empty()) {
      cursor =
          graph_.insert(ir::call(kCursorCall, Halide::Int(32), {array, cursor, 0, 0}), graph_.level_of(sum));
    }
    return is_const(cursor) ? Expr(offset) : offset == 0 ? cursor : Add::make(cursor, offset);
  }

  /// Also returns what is known of the first lane's alignment.
  template <typename Access>
  std::pair<Expr, ModulusRemainder> address_of(const Access& access) {
    Expr index = mutate(access.index);
    const auto* ramp = index.as<Ramp>();
    const Expr first = ramp != nullptr ? ramp->base : index;
    const int lanes = index.type().lanes();
    const std::optional<Sum> sum = graph_.sum_of(first);
    ModulusRemainder alignment = access.alignment;
    if (sum && sum->is_multiple_of(lanes)) alignment = {lanes, 0};
    if (!sum || !access.param.defined() || (ramp != nullptr && !is_const(ramp->stride)))
      return {index, alignment};
    const Expr moved = from_cursor(access.name, *sum);
    return {ramp != nullptr ? Ramp::make(moved, ramp->stride, lanes) : moved, alignment};
  }

  Expr visit(const Load* load) override {
    const auto [index, alignment] = address_of(*load);
    return Load::make(load->type, load->name, index, {}, load->param, mutate(load->predicate), alignment);
  }

  Stmt visit(const Store* store) override {
    const Expr value = mutate(store->value);
    const auto [index, alignment] = address_of(*store);
    return Store::make(store->name, value, index, store->param, mutate(store->predicate), alignment);
  }

  Expr visit(const Call* call) override {
    Expr result = IRMutator::visit(call);
    if (call->name != ir::kTexelAddressCall) return result;
    const std::vector<Expr>& parts = result.as<Call>()->args;
    const auto* columns = parts[0].as<Ramp>();
    const auto* row = parts[2].as<Broadcast>();
    if (columns == nullptr || row == nullptr || !is_const_one(columns->stride) ||
        !equal(parts[1], Ramp::make(0, 1, 4)))
      return result;
    const Expr quarter = Div::make(columns->base, 4), texel = graph_.find(quarter);
    return ir::call(kWholeTexelCall, call->type,
                    {texel.defined() ? from_cursor("", graph_.sum_of(texel).value()) : quarter, row->value,
                     static_cast<int>(is_const_one(parts[3]))});
  }

  IndexGraph& graph_;
  int threads_, level_ = 0;
  /// A variable's index, or nothing if it holds data.
  Scope<Expr> scope_;
  std::map<std::string, Expr> launch_values_;
  /// The counter of the enclosing loop, if no other lies within it.
  Expr stepped_;
};

}  // namespace

Stmt share_indices(const Stmt& body, int threads) {
  IndexGraph graph;
  const Stmt rewritten = AddressWriter(graph, threads).mutate(body);
  return define_indices(rewritten, graph);
}

}  // namespace tilewright::targets
