#include "targets/native/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

/// With fewer starts in a buffer, LLVM leaves them in its ordinary registers.
constexpr size_t kFewestRows = 3;

/// An index that is `start`, which a loop does not change, plus `rest`, which only its counter does.
struct Split {
  Expr start, rest;
};

/// Nothing unless the index is a sum, in which the counter has only numbers for factors.
std::optional<Split> split_at(const Expr& index, const std::string& counter) {
  if (const auto* sum = index.as<Add>()) {
    const std::optional<Split> a = split_at(sum->a, counter), b = split_at(sum->b, counter);
    return a && b ? std::optional(Split{a->start + b->start, a->rest + b->rest}) : std::nullopt;
  }
  if (const auto* product = index.as<Mul>(); product != nullptr && is_const(product->b)) {
    const std::optional<Split> a = split_at(product->a, counter);
    return a ? std::optional(Split{a->start * product->b, a->rest * product->b}) : std::nullopt;
  }
  if (const auto* difference = index.as<Sub>())
    return split_at(Add::make(difference->a, Mul::make(difference->b, -1)), counter);
  if (is_const(index)) return Split{0, index};
  if (!expr_uses_var(index, counter)) return Split{index, 0};
  return index.as<Variable>() != nullptr ? std::optional(Split{0, index}) : std::nullopt;
}

/// Goes through a loop twice: to find the starts, and to read from their pointers.
class RowPointers : public IRMutator {
 public:
  RowPointers(const For& loop, const std::set<std::string>& buffers) : loop_(loop), buffers_(buffers) {}

  Stmt run() {
    mutate(loop_.body);
    std::erase_if(starts_, [](const auto& buffer) { return buffer.second.size() < kFewestRows; });
    if (starts_.empty()) return &loop_;
    has_starts_ = true;
    Stmt result = mutate(Stmt(&loop_));
    for (const auto& [name, pointer] : pointers_) result = LetStmt::make(name, pointer, result);
    return result;
  }

 private:
  using IRMutator::visit;

  template <typename Binding>
  auto visit_binding(const Binding* binding) {
    const Expr value = mutate(binding->value);
    std::map<std::string, Expr> inside = inner_;
    inside[binding->name] = written_out(binding->value);
    const ScopedValue<std::map<std::string, Expr>> scope(inner_, inside);
    return Binding::make(binding->name, value, mutate(binding->body));
  }
  Expr visit(const Let* binding) override { return visit_binding(binding); }
  Stmt visit(const LetStmt* binding) override { return visit_binding(binding); }

  Expr visit(const Load* load) override {
    const std::optional<Split> parts = split(*load);
    if (!parts || (has_starts_ && !starts_.contains(load->name))) return load;
    auto& starts = starts_[load->name];
    const int number = starts.try_emplace(parts->start, static_cast<int>(starts.size())).first->second;
    if (!has_starts_) return load;
    const std::string name = load->name + "." + loop_.name + "." + std::to_string(number);
    const Expr first = Halide::reinterpret<int64_t>(Variable::make(Halide::Handle(), load->name));
    pointers_[name] = Halide::reinterpret(Halide::Handle(),
                                          first + Halide::cast<int64_t>(parts->start) * load->type.bytes());
    const Expr index = load->type.is_scalar() ? parts->rest : Ramp::make(parts->rest, 1, load->type.lanes());
    return Load::make(load->type, name, index, {}, {}, load->predicate, {});
  }

  /// Without the loop's own lets. Undefined unless it is arithmetic on indices alone.
  Expr written_out(const Expr& value) const {
    if (value.type() != Halide::Int(32) || !nodes_in<Load>(value).empty()) return {};
    const auto is_data = [&](const Variable* variable) {
      return inner_.contains(variable->name) && !inner_.at(variable->name).defined();
    };
    return std::ranges::any_of(nodes_in<Variable>(value), is_data) ? Expr() : substitute(inner_, value);
  }

  /// For a load of one element, or of a pair.
  std::optional<Split> split(const Load& load) const {
    const auto* pair = load.index.as<Ramp>();
    Expr index = pair != nullptr && pair->lanes == 2 && is_const_one(pair->stride) ? pair->base : load.index;
    if (!buffers_.contains(load.name)) return std::nullopt;
    index = written_out(index);
    if (!index.defined()) return std::nullopt;
    const std::optional<Split> parts = split_at(index, loop_.name);
    if (!parts || !expr_uses_var(parts->rest, loop_.name)) return std::nullopt;
    return Split{simplify(parts->start), simplify(parts->rest)};
  }

  const For& loop_;
  const std::set<std::string>& buffers_;
  /// What the loop's own lets stand for, written out.
  std::map<std::string, Expr> inner_;
  /// By buffer, each start with its number.
  std::map<std::string, std::map<Expr, int, IRDeepCompare>> starts_;
  bool has_starts_ = false;
  std::map<std::string, Expr> pointers_;
};

}  // namespace

Stmt use_row_pointers(const Stmt& body, const std::set<std::string>& buffers) {
  return rewrite<For>(body, [&](const For& loop) -> Stmt {
    return nodes_in<For>(loop.body).empty() ? RowPointers(loop, buffers).run() : &loop;
  });
}

}  // namespace tilewright::targets
