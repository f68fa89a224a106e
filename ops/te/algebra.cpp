#include "ops/te/algebra.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/limits.hpp"

namespace tilewright::te {

using ops::BinaryKind;

Expr substitute(const Expr& expression, Substitution& known,
                const std::function<Expr(const StageRef&, std::vector<Expr>)>& reader) {
  if (const auto found = known.find(expression.get()); found != known.end()) return found->second;
  const Node& node = *expression;
  std::vector<Expr> operands = node.operands;
  for (Expr& operand : operands) operand = substitute(operand, known, reader);
  if (node.source && reader) return known[&node] = reader(node.source, operands);
  if (operands == node.operands) return known[&node] = expression;
  return known[&node] = node.source ? read(node.source, operands) : te::apply(node.op, operands);
}

bool uses(const Expr& expression, const Expr& node) {
  return expression && std::ranges::count(nodes_of(expression), node.get()) > 0;
}

bool is_same(const Node& a, const Node& b) {
  if (&a == &b) return true;
  if (a.kind != b.kind || a.kind == NodeKind::Axis || a.dtype != b.dtype || a.size != b.size ||
      a.count != b.count || a.source != b.source || a.op.index() != b.op.index() ||
      binary_kind(a) != binary_kind(b) || !std::ranges::equal(a.value.bytes(), b.value.bytes())) {
    return false;
  }
  const auto* unary = std::get_if<ops::Unary>(&a.op);
  return (unary == nullptr || unary->kind == std::get<ops::Unary>(b.op).kind) &&
         std::ranges::equal(a.operands, b.operands,
                            [](const Expr& x, const Expr& y) { return is_same(*x, *y); });
}

void Affine::add(const Expr& index, int64_t factor) {
  const Node& node = *index;
  const bool opens =
      node.dtype == DType::Int32 && node.size <= kMaxIndexSize && std::abs(factor) <= kMaxTensorElements;
  const auto number = [](const Expr& constant) { return static_cast<int64_t>(constant->range.low); };
  const std::optional<BinaryKind> kind = opens && node.is_exact ? binary_kind(node) : std::nullopt;
  const auto scale = std::ranges::find(node.operands, NodeKind::Constant, &Node::kind);
  const auto same = std::ranges::find_if(terms, [&](const Expr& term) { return is_same(*term, node); });
  if (opens && node.kind == NodeKind::Constant) {
    offset += factor * number(index);
  } else if (opens && node.kind == NodeKind::Size) {
    offset += factor * node.count.offset();
    live += (node.count - node.count.offset()) * factor;
  } else if (kind == BinaryKind::Add || kind == BinaryKind::Sub) {
    add(node.operands[0], factor);
    add(node.operands[1], kind == BinaryKind::Add ? factor : -factor);
  } else if (kind == BinaryKind::Mul && scale != node.operands.end()) {
    add(node.operands[scale == node.operands.begin() ? 1 : 0], factor * number(*scale));
  } else if (same != terms.end()) {
    coefficients[same - terms.begin()] += factor;
  } else {
    terms.push_back(index);
    coefficients.push_back(factor);
  }
}

int64_t Affine::coefficient(const Expr& axis) const {
  const auto found = std::ranges::find(terms, axis);
  return found == terms.end() ? 0 : coefficients[found - terms.begin()];
}

bool Affine::is_zero() const {
  return offset == 0 && live == 0 && std::ranges::count(coefficients, 0) == std::ssize(terms);
}

void append_guards(const Guard& guard, std::vector<Guard>& guards) {
  if (guards.size() > kMaxNodes) throw InputError("its selects are too intricate to check: use more stages");
  const Node& node = *guard.condition;
  const auto* unary = node.kind == NodeKind::Apply ? std::get_if<ops::Unary>(&node.op) : nullptr;
  if (binary_kind(node) == (guard.holds ? BinaryKind::And : BinaryKind::Or)) {
    for (const Expr& part : node.operands) append_guards({part, guard.holds}, guards);
  } else if (unary != nullptr && unary->kind == ops::UnaryKind::Not) {
    append_guards({node.operands[0], !guard.holds}, guards);
  } else {
    guards.push_back(guard);
  }
}

}  // namespace tilewright::te
