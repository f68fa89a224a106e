#include "targets/native/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using ir::lane;

/// Up to this many lanes in a kernel take LLVM well under a second.
constexpr int kMostUnrolledLanes = 96;

bool is_scattered(const Expr& index) {
  if (index.type().lanes() < 4 || index.as<Broadcast>() != nullptr) return false;
  const auto* ramp = index.as<Ramp>();
  const auto stride = ramp != nullptr ? as_const_int(ramp->stride) : std::nullopt;
  return !stride || (*stride != 1 && *stride != -1);
}

/// The arrays and the statements that must come before one statement.
class Prelude {
 public:
  /// The lane of `vector` that the loop is at.
  Expr in_lane(const Expr& vector) {
    if (const auto* repeated = vector.as<Broadcast>();
        repeated != nullptr && repeated->value.type().is_scalar())
      return repeated->value;
    if (const auto* ramp = vector.as<Ramp>(); ramp != nullptr && ramp->base.type().is_scalar())
      return ramp->base + Halide::cast(ramp->base.type(), lane()) * ramp->stride;
    if (vector.type().is_bool())
      return in_lane(Halide::cast(Halide::UInt(8, vector.type().lanes()), vector)) != 0;
    const std::string array = new_array(vector.type());
    steps_.push_back(Store::make(array, vector, Ramp::make(0, 1, vector.type().lanes()), {},
                                 const_true(vector.type().lanes()), {}));
    return Load::make(vector.type().element_of(), array, lane(), {}, {}, const_true(), {});
  }

  Stmt for_lanes(const Expr& predicate, const Stmt& body) {
    const Stmt guarded = is_const_one(predicate) ? body : IfThenElse::make(in_lane(predicate), body);
    return For::make("lane", 0, predicate.type().lanes(), ForType::Serial, Halide::Partition::Never,
                     Halide::DeviceAPI::None, guarded);
  }

  Expr gathered(const Load& load, const Expr& index, const Expr& predicate) {
    const std::string array = new_array(load.type);
    const Expr element =
        Load::make(load.type.element_of(), load.name, in_lane(index), {}, load.param, const_true(), {});
    const Stmt loop = for_lanes(predicate, Store::make(array, element, lane(), {}, const_true(), {}));
    steps_.push_back(loop);
    return Load::make(load.type, array, Ramp::make(0, 1, load.type.lanes()), {}, {},
                      const_true(load.type.lanes()), {});
  }

  Stmt before(const Stmt& statement) {
    steps_.push_back(statement);
    Stmt whole = Block::make(steps_);
    for (const auto& [name, type] : arrays_)
      whole = Allocate::make(name, type.element_of(), Halide::MemoryType::Stack, {type.lanes()}, const_true(),
                             whole);
    return whole;
  }

 private:
  std::string new_array(Halide::Type type) { return arrays_.emplace_back(unique_name("lanes"), type).first; }

  std::vector<std::pair<std::string, Halide::Type>> arrays_;
  std::vector<Stmt> steps_;
};

/// Moves an expression's scattered loads into a prelude, but for those that cannot leave their place.
class LoadHoister : public IRMutator {
 public:
  explicit LoadHoister(Prelude& prelude) : prelude_(prelude) {}

 private:
  using IRMutator::visit;

  Expr visit(const Let* let) override {
    const Expr value = mutate(let->value);
    const ScopedBinding<> binding(inner_, let->name);
    return Let::make(let->name, value, mutate(let->body));
  }
  Expr visit(const Call* call) override {
    return call->is_intrinsic(Call::if_then_else) ? Expr(call) : IRMutator::visit(call);
  }
  Expr visit(const Load* load) override {
    if (!is_scattered(load->index) || expr_uses_vars(Expr(load), inner_)) return IRMutator::visit(load);
    const Expr index = mutate(load->index);
    return prelude_.gathered(*load, index, mutate(load->predicate));
  }

  Prelude& prelude_;
  Scope<> inner_;
};

class LaneLooper : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const LetStmt* let) override {
    Prelude prelude;
    const Expr value = LoadHoister(prelude).mutate(let->value);
    return prelude.before(LetStmt::make(let->name, value, mutate(let->body)));
  }

  Stmt visit(const Store* store) override {
    if (const auto* let = store->value.as<Let>()) {
      return mutate(LetStmt::make(let->name, let->value,
                                  Store::make(store->name, let->body, store->index, store->param,
                                              store->predicate, store->alignment)));
    }
    Prelude prelude;
    const Expr value = LoadHoister(prelude).mutate(store->value);
    if (!is_scattered(store->index))
      return prelude.before(
          Store::make(store->name, value, store->index, store->param, store->predicate, store->alignment));
    const Expr element = prelude.in_lane(value), index = prelude.in_lane(store->index);
    return prelude.before(prelude.for_lanes(
        store->predicate, Store::make(store->name, element, index, store->param, const_true(), {})));
  }
};

}  // namespace

Stmt loop_over_lanes(const Stmt& body) {
  int lanes = 0;
  for (const Load* load : nodes_in<Load>(body)) lanes += is_scattered(load->index) ? load->type.lanes() : 0;
  for (const Store* store : nodes_in<Store>(body))
    lanes += is_scattered(store->index) ? store->value.type().lanes() : 0;
  return lanes > kMostUnrolledLanes ? LaneLooper().mutate(body) : body;
}

}  // namespace tilewright::targets
