#include "targets/opencl/index_graph.hpp"

#include <algorithm>
#include <utility>

#include "ir/intrinsics.hpp"
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

constexpr std::string_view kPrefix = "index#";

/// The operands of an operation that cannot fail, whatever they are. None for any other.
std::vector<Expr> operands_of(const Expr& operation) {
  std::vector<Expr> operands;
  const auto binary = [&](const auto*... nodes) {
    ((nodes != nullptr ? void(operands = {nodes->a, nodes->b}) : void()), ...);
  };
  binary(operation.as<Add>(), operation.as<Sub>(), operation.as<Mul>(), operation.as<Div>(),
         operation.as<Mod>(), operation.as<Min>(), operation.as<Max>(), operation.as<EQ>(),
         operation.as<NE>(), operation.as<LT>(), operation.as<LE>(), operation.as<And>(), operation.as<Or>());
  if (const auto* call = operation.as<Call>();
      call != nullptr && (call->name == ir::kQuotientCall || call->name == ir::kRemainderCall))
    return call->args;
  if (const auto* negation = operation.as<Not>()) return {negation->a};
  if (const auto* choice = operation.as<Select>())
    return {choice->condition, choice->true_value, choice->false_value};
  return operands;
}

/// Finds where each value is defined in the first walk, and defines it there in the second.
class Definer : public IRMutator {
 public:
  explicit Definer(const IndexGraph& graph) : graph_(graph), needs_(graph.values().size()) {}

  Stmt run(const Stmt& body) {
    mutate(body);
    for (int position = static_cast<int>(needs_.size()) - 1; position >= 0; --position) settle(position);
    defines_ = true;
    visited_ = 0;
    return mutate(body);
  }

  using IRMutator::mutate;

  Stmt mutate(const Stmt& statement) override {
    if (!statement.defined()) return statement;
    if (!defines_) sites_.push_back({site_, level_});
    const ScopedValue<int> inside(site_, visited_++);
    Stmt result = IRMutator::mutate(statement);
    for (const int position : sites_[site_].definitions) {
      const Expr& definition = graph_.values()[position].definition;
      result = LetStmt::make(IndexGraph::variable(position, definition.type()).as<Variable>()->name,
                             mutate(definition), result);
    }
    return result;
  }

 private:
  /// A statement. They are numbered in the order of the walk, so a parent has a lower number.
  struct Site {
    int parent, level;
    /// Last first.
    std::vector<int> definitions;
  };
  struct Need {
    /// The innermost statement that holds all its uses.
    int site = -1, uses = 0;
    bool is_named = false;
  };

  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    const ScopedValue<int> inside(level_, level_ + 1);
    return IRMutator::visit(loop);
  }

  Expr visit(const Variable* variable) override {
    const std::optional<int> position = graph_.position_of(variable);
    if (!position) return variable;
    Need& need = needs_[*position];
    if (defines_) return need.is_named ? variable : mutate(graph_.values()[*position].definition);
    need.uses += repeats_;
    if (need.site < 0) need.site = site_;
    for (int other = site_; other != need.site;) {
      int& later = other > need.site ? other : need.site;
      later = sites_[later].parent;
    }
    return variable;
  }

  void settle(int position) {
    Need& need = needs_[position];
    if (need.uses == 0) return;
    const auto& [definition, level, sum] = graph_.values()[position];
    // Adding a constant again is cheaper than a register that keeps the result.
    const bool is_cheap = definition.as<Variable>() != nullptr || sum.constant != 0;
    need.is_named =
        !is_cheap && (need.uses > 1 || sites_[need.site].level > level || definition.as<Call>() != nullptr);
    while (need.is_named && sites_[need.site].level > level) need.site = sites_[need.site].parent;
    if (need.is_named) sites_[need.site].definitions.push_back(position);
    site_ = need.site;
    repeats_ = need.is_named ? 1 : need.uses;
    mutate(definition);
  }

  const IndexGraph& graph_;
  std::vector<Need> needs_;
  std::vector<Site> sites_;
  int site_ = -1, level_ = 0, visited_ = 0, repeats_ = 1;
  bool defines_ = false;
};

}  // namespace

void IndexGraph::Sum::add(const Sum& other, int64_t factor) {
  for (const auto& [position, coefficient] : other.terms) {
    terms[position] += coefficient * factor;
    if (terms[position] == 0) terms.erase(position);
  }
  constant += other.constant * factor;
}

bool IndexGraph::Sum::is_multiple_of(int64_t divisor) const {
  return constant % divisor == 0 &&
         std::ranges::all_of(terms, [&](const auto& term) { return term.second % divisor == 0; });
}

Expr IndexGraph::variable(int position, Halide::Type type) {
  return Variable::make(type, std::string(kPrefix) + std::to_string(position));
}

std::optional<int> IndexGraph::position_of(const Expr& index) const {
  const auto* named = index.as<Variable>();
  if (named == nullptr || !named->name.starts_with(kPrefix)) return std::nullopt;
  return std::stoi(named->name.substr(kPrefix.size()));
}

std::optional<IndexGraph::Sum> IndexGraph::sum_of(const Expr& index) const {
  if (const auto* number = index.as<IntImm>(); number != nullptr && number->type == Halide::Int(32))
    return Sum{{}, number->value};
  const std::optional<int> position = position_of(index);
  return position ? std::optional(values_[*position].sum) : std::nullopt;
}

int IndexGraph::level_of(const Sum& sum) const {
  int level = 0;
  for (const auto& [position, coefficient] : sum.terms) level = std::max(level, values_[position].level);
  return level;
}

Expr IndexGraph::append(const Expr& definition, int level) {
  const int position = static_cast<int>(values_.size());
  values_.push_back({definition, level, {{{position, 1}}}});
  return variable(position, definition.type());
}

Expr IndexGraph::counter(const std::string& name, int level) { return append(ir::counter(name), level); }

Expr IndexGraph::insert(const Expr& definition, int level) {
  Expr& known = known_[definition];
  if (!known.defined()) known = append(definition, level);
  return known;
}

Expr IndexGraph::insert_sum(const Expr& definition, const Sum& sum) {
  Expr index = insert(definition, level_of(sum));
  values_[position_of(index).value()].sum = sum;
  return index;
}

Expr IndexGraph::of_sum(const Sum& sum) {
  std::vector<std::pair<int, int64_t>> terms(sum.terms.begin(), sum.terms.end());
  std::ranges::stable_sort(
      terms, {}, [&](const auto& term) { return std::pair(values_[term.first].level, term.second < 0); });
  Expr total;
  Sum so_far;
  for (const auto& [position, coefficient] : terms) {
    const int64_t factor = total.defined() ? std::abs(coefficient) : coefficient;
    Expr term = variable(position, Halide::Int(32));
    if (factor != 1) term = insert_sum(Mul::make(term, static_cast<int>(factor)), {{{position, factor}}});
    so_far.terms[position] = coefficient;
    total = !total.defined()
                ? term
                : insert_sum(coefficient < 0 ? Sub::make(total, term) : Add::make(total, term), so_far);
  }
  const int constant = static_cast<int>(sum.constant);
  if (!total.defined()) return constant;
  return constant == 0 ? total : insert_sum(Add::make(total, constant), sum);
}

std::optional<IndexGraph::Sum> IndexGraph::as_sum(const Expr& operation) const {
  const std::vector<Expr> operands = operands_of(operation);
  if (operation.type() != Halide::Int(32) || operands.size() != 2) return std::nullopt;
  Sum left = sum_of(operands[0]).value(), result;
  const Sum right = sum_of(operands[1]).value();
  const int64_t factor = right.terms.empty() ? right.constant : 0;
  if (operation.as<Add>() != nullptr || operation.as<Sub>() != nullptr) {
    result = left;
    result.add(right, operation.as<Add>() != nullptr ? 1 : -1);
  } else if (operation.as<Mul>() != nullptr && factor != 0) {
    result.add(left, factor);
  } else if (operation.as<Div>() != nullptr && factor > 0 && left.is_multiple_of(factor)) {
    for (auto& [position, coefficient] : left.terms) coefficient /= factor;
    result = {left.terms, left.constant / factor};
  } else {
    return std::nullopt;
  }
  const auto fits = [](const auto& term) { return std::abs(term.second) <= INT32_MAX; };
  return std::in_range<int32_t>(result.constant) && std::ranges::all_of(result.terms, fits)
             ? std::optional(result)
             : std::nullopt;
}

Expr IndexGraph::find(const Expr& operation) {
  const std::vector<Expr> operands = operands_of(operation);
  int level = 0;
  for (const Expr& operand : operands) {
    const std::optional<Sum> sum = sum_of(operand);
    if (!sum) return {};
    level = std::max(level, level_of(*sum));
  }
  if (operands.empty()) return {};
  const std::optional<Sum> sum = as_sum(operation);
  return sum ? of_sum(*sum) : insert(operation, level);
}

Stmt define_indices(const Stmt& body, const IndexGraph& graph) { return Definer(graph).run(body); }

}  // namespace tilewright::targets
