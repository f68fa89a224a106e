#include "ir/formula.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/te/algebra.hpp"

namespace tilewright::ir {
namespace {

constexpr size_t kMostNodes = 1000;
constexpr int64_t kMostPicks = 4;

bool is_long(const te::Expr& axis) { return axis->count != 1; }

/// Gives up by throwing InputError, as expressions that pass their own limits do.
class Inliner {
 public:
  explicit Inliner(Formula& formula) : formula_(formula) {}

  te::Expr read(const te::StageRef& stage, const Axes& place) {
    if (!stage->body) return te::read(stage, place);
    if (!stage->reduces()) return body_of(*stage, place, {});
    const auto same = [](const te::Expr& a, const te::Expr& b) {
      return (a->stays_below(1) && b->stays_below(1)) || te::is_same(*a, *b);
    };
    if (const auto known = totals_.find(stage.get()); known != totals_.end()) {
      require(std::ranges::equal(known->second.first, place, same));
      return known->second.second;
    }
    const auto picks_row = [&](const te::Expr& index) {
      return index->kind == te::NodeKind::Constant || contains(formula_.axes, index) || index->stays_below(1);
    };
    Axes along =
        those(formula_.axes, [&](const te::Expr& axis) { return is_long(axis) && !contains(place, axis); });
    const bool picks = points_of(along).most() <= kMostPicks && points_of(along).is_fixed() &&
                       extents_of(along) != extents_of(those(stage->reduce_axes, is_long));
    if (formula_.reduced.empty() && picks) formula_.picks = along;
    require(formula_.picks.empty() || along == formula_.picks);
    if (!formula_.picks.empty()) along.clear();
    if (formula_.reduced.empty()) {
      formula_.keeps_reduced = !along.empty();
      formula_.reduced = along.empty() ? stage->reduce_axes : along;
    }
    const Axes own = those(stage->reduce_axes, is_long), common = those(formula_.reduced, is_long);
    require(std::ranges::all_of(place, picks_row) && extents_of(own) == extents_of(common) &&
            along == (formula_.keeps_reduced ? formula_.reduced : Axes()));
    te::Substitution known;
    for (size_t axis = 0; axis < own.size(); ++axis) known[own[axis].get()] = common[axis];
    Reduction reduction{stage->reduction, body_of(*stage, place, known),
                        te::read(te::placeholder("total", {stage->type.dtype, {}}), {})};
    require(std::ranges::none_of(formula_.picks,
                                 [&](const te::Expr& axis) { return te::uses(reduction.term, axis); }));
    for (const Reduction& earlier : formula_.reductions) {
      if (te::uses(reduction.term, earlier.total))
        reduction.pass = std::max(reduction.pass, earlier.pass + 1);
    }
    totals_[stage.get()] = {place, reduction.total};
    return formula_.reductions.emplace_back(reduction).total;
  }

 private:
  static void require(bool condition) {
    if (!condition) throw InputError("it is no single formula");
  }

  te::Expr body_of(const te::Stage& stage, const Axes& place, te::Substitution known) {
    require((nodes_ += te::nodes_of(stage.body).size()) <= kMostNodes);
    for (size_t axis = 0; axis < place.size(); ++axis) {
      require(place[axis]->dtype == DType::Int32);
      known[stage.axes[axis].get()] = place[axis];
    }
    return te::substitute(stage.body, known, std::bind_front(&Inliner::read, this));
  }

  Formula& formula_;
  /// Where each reduction is read, and as what.
  std::map<const te::Stage*, std::pair<Axes, te::Expr>> totals_;
  size_t nodes_ = 0;
};

}  // namespace

std::optional<Formula> formula_of(const te::Operator& op) {
  Formula formula{{op.inputs().begin(), op.inputs().end()}, op.output()->axes};
  // An axis may also serve another stage in another part.
  for (te::Expr& axis : formula.axes) axis = te::axis(axis->name, axis->count);
  try {
    formula.result = Inliner(formula).read(op.output(), formula.axes);
  } catch (const InputError&) {
    return std::nullopt;
  }
  std::ranges::stable_sort(formula.reductions, {}, &Reduction::pass);
  return formula;
}

Sizes extents_of(const Axes& axes) {
  Sizes extents(axes.size());
  std::ranges::transform(axes, extents.begin(), &te::Node::count);
  return extents;
}

}  // namespace tilewright::ir
