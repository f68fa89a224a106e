#include "ops/te/bounds.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/error.hpp"
#include "ops/te/algebra.hpp"
#include "ops/te/evaluator.hpp"

namespace tilewright::te {
namespace {

using ops::BinaryKind;

/// Ranges are doubles, which hold every integer up to here.
constexpr Range kExactIntegers = {-0x1p52, 0x1p52};
constexpr double kMostTriedPoints = 1 << 24;
constexpr int kMostVisits = 200'000;

Range hull(std::initializer_list<double> values) { return {std::min(values), std::max(values)}; }

std::optional<Range> binary_range(BinaryKind kind, const Range& a, const Range& b) {
  switch (kind) {
    case BinaryKind::Add: return Range{a.low + b.low, a.high + b.high};
    case BinaryKind::Sub: return Range{a.low - b.high, a.high - b.low};
    case BinaryKind::Mul: return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    case BinaryKind::Min: return Range{std::min(a.low, b.low), std::min(a.high, b.high)};
    case BinaryKind::Max: return Range{std::max(a.low, b.low), std::max(a.high, b.high)};
    case BinaryKind::Div:
      if (b.low < 1 || !a.within(kExactIntegers)) break;
      return hull({std::trunc(a.low / b.low), std::trunc(a.low / b.high), std::trunc(a.high / b.low),
                   std::trunc(a.high / b.high)});
    case BinaryKind::Mod:
      if (b.low < 1) break;
      return Range{0, a.low >= 0 ? std::min(a.high, b.high - 1) : b.high - 1};
    case BinaryKind::And:
      if (a.low < 0 && b.low < 0) break;
      return Range{0, a.low < 0 ? b.high : (b.low < 0 ? a.high : std::min(a.high, b.high))};
    default: break;
  }
  return std::nullopt;
}

std::vector<const Node*> axes_of(const Expr& expression) {
  std::vector<const Node*> axes = nodes_of(expression);
  std::erase_if(axes, [](const Node* node) { return node->kind != NodeKind::Axis; });
  return axes;
}

class BoundsChecker {
 public:
  /// `seen` has the nodes that passed under these guards, or under fewer.
  void visit(const Node& node, std::set<const Node*>& seen) {
    if (!node.reads_data || !seen.insert(&node).second) return;
    if (++visits_ > kMostVisits) throw InputError("its selects are too intricate to check: use more stages");
    if (std::holds_alternative<ops::Select>(node.op)) {
      visit(*node.operands[0], seen);
      visit_where(*node.operands[1], {node.operands[0], true}, seen);
      visit_where(*node.operands[2], {node.operands[0], false}, seen);
      return;
    }
    for (const Expr& operand : node.operands) visit(*operand, seen);
    for (size_t axis = 0; node.source && axis < node.operands.size(); ++axis) {
      const Node& index = *node.operands[axis];
      const int64_t extent = node.source->type.shape[axis];
      // Kernels clamp whichever of these they cannot prove.
      if (index.is_live || extent == kDynamic) continue;
      if (!index.stays_below(extent) && !range_of(index).within({0, static_cast<double>(extent - 1)}))
        try_every_point(node, axis);
    }
  }

 private:
  void visit_where(const Node& node, const Guard& guard, std::set<const Node*> seen) {
    const size_t before = guards_.size();
    append_guards(guard, guards_);
    visit(node, seen);
    guards_.resize(before);
  }

  Range range_of(const Node& node) const {
    if (is_float(node.dtype)) return node.range;
    Range range = node.range;
    if (node.kind == NodeKind::Apply) {
      std::vector<Range> operands;
      operands.reserve(node.operands.size());
      for (const Expr& operand : node.operands) operands.push_back(range_of(*operand));
      range = exact_range(node.op, node.dtype, operands).value_or(range);
    }
    for (const auto& [condition, holds] : guards_) {
      const std::optional<BinaryKind> kind = binary_kind(*condition);
      if (kind != BinaryKind::Less && kind != BinaryKind::LessEqual) continue;
      const Node& lesser = *condition->operands[holds ? 0 : 1];
      const Node& greater = *condition->operands[holds ? 1 : 0];
      const double gap = (kind == BinaryKind::Less) == holds ? 1 : 0;
      if (is_same(node, lesser)) range.high = std::min(range.high, greater.range.high - gap);
      if (is_same(node, greater)) range.low = std::max(range.low, lesser.range.low + gap);
    }
    return range;
  }

  /// The guards that bear on `axes`, to which their own axes are added.
  std::vector<Guard> related_guards(std::vector<const Node*>& axes) const {
    std::vector<Guard> related;
    std::vector<Guard> others = guards_;
    const auto is_known = [&](const Node* axis) { return std::ranges::count(axes, axis) > 0; };
    const auto take = [&](const Guard& guard) {
      const std::vector<const Node*> own = axes_of(guard.condition);
      if (guard.condition->reads_data || (!own.empty() && std::ranges::none_of(own, is_known))) return false;
      std::ranges::remove_copy_if(own, std::back_inserter(axes), is_known);
      related.push_back(guard);
      return true;
    };
    while (std::erase_if(others, take) > 0) {
    }
    return related;
  }

  void try_every_point(const Node& read, size_t axis) const {
    const Expr& index = read.operands[axis];
    const int64_t extent = read.source->type.shape[axis];
    const auto unproven = [&](const char* why) {
      return InputError("its index into axis {} of \"{}\" {}, so it may be out of bounds: clip it to [0, {}]",
                        axis, read.source->name, why, extent - 1);
    };
    if (index->reads_data) throw unproven("depends on the data");
    std::vector<const Node*> axes = axes_of(index);
    const std::vector<Guard> guards = related_guards(axes);
    double points = 1;
    for (const Node* node : axes) points *= static_cast<double>(node->extent());
    if (points > kMostTriedPoints) throw unproven("has too many values to try");

    std::vector<Expr> roots = {index};
    for (const Guard& guard : guards) roots.push_back(guard.condition);
    Evaluator evaluator(roots, {});
    for (int64_t first = 0; first < static_cast<int64_t>(points); first += Evaluator::kRun) {
      const int64_t count = std::min(Evaluator::kRun, static_cast<int64_t>(points) - first);
      evaluator.place(axes, first, count);
      evaluator.run();
      for (int64_t point = 0; point < count; ++point) {
        const int64_t position = evaluator.integer(*index, point);
        const auto is_met = [&](const Guard& guard) {
          return (evaluator.integer(*guard.condition, point) != 0) == guard.holds;
        };
        if ((position >= 0 && position < extent) || !std::ranges::all_of(guards, is_met)) continue;
        std::string where;
        for (const Node* node : axes) {
          where += fmt::format("{} {} = {}", where.empty() ? " where" : ",", node->name,
                               evaluator.integer(*node, point));
        }
        throw InputError("it reads \"{}\" out of bounds: axis {} has {} elements, but the index is {}{}",
                         read.source->name, axis, extent, position, where);
      }
    }
  }

  std::vector<Guard> guards_;
  int visits_ = 0;
};

}  // namespace

Range full_range(DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(dtype)) return {-kInfinity, kInfinity};
  if (dtype == DType::Bool) return {0, 1};
  const double values = std::ldexp(1.0, 8 * static_cast<int>(size_of(dtype)));
  return is_signed(dtype) ? Range{-values / 2, values / 2 - 1} : Range{0, values - 1};
}

std::optional<Range> exact_range(const Op& op, DType dtype, std::span<const Range> operands) {
  if (is_float(dtype) || dtype == DType::Bool) return std::nullopt;
  const auto* binary = std::get_if<ops::Binary>(&op);
  const std::optional<BinaryKind> kind = binary != nullptr ? std::optional(binary->kind) : std::nullopt;
  const Range& a = operands[0];
  std::optional<Range> range;
  if (kind == BinaryKind::Min || kind == BinaryKind::Max) return binary_range(*kind, a, operands[1]);
  if (kind) {
    const bool is_sum = kind == BinaryKind::Add || kind == BinaryKind::Sub;
    if (!is_sum || a.within(kExactIntegers)) range = binary_range(*kind, a, operands[1]);
  } else if (std::holds_alternative<ops::Select>(op)) {
    range = hull({operands[1].low, operands[1].high, operands[2].low, operands[2].high});
  } else if (std::holds_alternative<ops::Cast>(op)) {
    range = a;
  } else if (const ops::UnaryKind unary = std::get<ops::Unary>(op).kind; unary == ops::UnaryKind::Neg) {
    range = {-a.high, -a.low};
  } else if (unary == ops::UnaryKind::Abs) {
    range = {std::max({a.low, -a.high, 0.0}), std::max(-a.low, a.high)};
  }
  return range && range->within(full_range(dtype)) && range->within(kExactIntegers) ? range : std::nullopt;
}

std::pair<Size, Size> Node::span() const {
  const auto whole = [](double end) { return Size(static_cast<int64_t>(std::clamp(end, -0x1p40, 0x1p40))); };
  if (kind == NodeKind::Axis) return {0, count - 1};
  if (kind == NodeKind::Size) return {count, count};
  if (is_live && is_exact && is_any_of<ops::Cast>(op)) return operands[0]->span();
  if (const std::optional<BinaryKind> operation = is_live && is_exact ? binary_kind(*this) : std::nullopt) {
    const auto [low, high] = operands[0]->span();
    const auto [least, most] = operands[1]->span();
    const bool scales = least == most && least.least() >= 0;
    if (operation == BinaryKind::Add) return {low + least, high + most};
    if (operation == BinaryKind::Sub) return {low - most, high - least};
    if (operation == BinaryKind::Min) return {min(low, least), min(high, most)};
    if (operation == BinaryKind::Max) return {max(low, least), max(high, most)};
    if (operation == BinaryKind::Mod) return {0, most - 1};
    if (operation == BinaryKind::Mul && scales) return {low * least, high * least};
    if (operation == BinaryKind::Div && scales && low.least() >= 0) return {low / least, high / least};
  }
  return {whole(range.low), whole(range.high)};
}

bool Node::stays_below(const Size& end) const {
  if (range.within({0, static_cast<double>(end.least() - 1)})) return true;
  if (!is_live) return false;
  const auto [low, high] = span();
  return low.least() >= 0 && is_at_most(high + 1, end);
}

void check_bounds(const Expr& body) {
  std::set<const Node*> seen;
  BoundsChecker().visit(*body, seen);
}

}  // namespace tilewright::te
