#include "ir/form.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"
#include "ops/limits.hpp"
#include "ops/te/arithmetic.hpp"

namespace tilewright::ir {
namespace {

using ops::BinaryKind;
using te::uses;

auto used_by(const te::Expr& expression) {
  return [expression](const te::Expr& axis) { return uses(expression, axis); };
}

Factor factor_of(const te::Expr& value, double identity) {
  const auto is_identity = [&](const te::Expr& x) {
    return x->kind == te::NodeKind::Constant && x->value.to_doubles()[0] == identity;
  };
  Factor factor{value};
  te::Expr inner = value;
  while (inner->kind == te::NodeKind::Apply) {
    const Axes& x = inner->operands;
    const bool widens = is_any_of<ops::Cast>(inner->op) && identity == 0 && inner->dtype != DType::Float16 &&
                        inner->dtype != DType::Float64 && x[0]->dtype != DType::Bool &&
                        compute_type(inner->dtype).can_represent(compute_type(x[0]->dtype));
    const bool pads = is_any_of<ops::Select>(inner->op) && x[0]->size <= te::kMaxIndexSize &&
                      !x[0]->reads_data && (is_identity(x[1]) || is_identity(x[2]));
    if (!widens && !pads) break;
    if (pads) te::append_guards({x[0], is_identity(x[2])}, factor.guards);
    inner = te::Expr(x[widens ? 0 : is_identity(x[2]) ? 1 : 2]);
  }
  const auto is_plain = [](const te::Expr& index) {
    return !index->reads_data && index->dtype == DType::Int32;
  };
  if (inner->source && std::ranges::all_of(inner->operands, is_plain)) factor.read = inner;
  return factor;
}

/// Whether the guards and the edges of the tensor come to the same inequalities, leaving out those that
/// always hold.
bool is_padding(const Factor& factor) {
  Axes edges, tests;
  const auto add = [](Axes& list, const te::Expr& room) {
    if (room->span().first.least() < 0) list.push_back(room);
  };
  for (size_t axis = 0; axis < factor.read->operands.size(); ++axis) {
    add(edges, factor.read->operands[axis]);
    add(edges, factor.read->source->type.size(axis) - 1 - factor.read->operands[axis]);
  }
  for (const auto& [condition, holds] : factor.guards) {
    const std::optional<BinaryKind> kind = te::binary_kind(*condition);
    if ((kind != BinaryKind::Less && kind != BinaryKind::LessEqual) ||
        condition->operands[0]->dtype != DType::Int32)
      return false;
    add(tests, condition->operands[holds ? 1 : 0] - condition->operands[holds ? 0 : 1] -
                   ((kind == BinaryKind::Less) == holds ? 1 : 0));
  }
  const auto covers = [](const Axes& all, const Axes& some) {
    return std::ranges::all_of(some, [&](const te::Expr& a) {
      return std::ranges::any_of(all, [&](const te::Expr& b) { return te::Affine(a - b).is_zero(); });
    });
  };
  return covers(edges, tests) && covers(tests, edges);
}

/// The reduced axes that share an index with one of the others.
Axes sliding_axes(const te::Expr& expression, const Axes& reduced, const Axes& others) {
  return those(reduced, [&](const te::Expr& tap) {
    return std::ranges::any_of(te::nodes_of(expression), [&](const te::Node* node) {
      return node->source && std::ranges::any_of(node->operands, [&](const te::Expr& index) {
               return uses(index, tap) && std::ranges::any_of(others, used_by(index));
             });
    });
  });
}

/// Also puts the taps in the order of the lhs's axes.
void find_slides(Form& form) {
  const Axes indices = form.lhs.read ? form.lhs.read->operands : Axes();
  const auto is_once = [&](const te::Expr& axis) {
    return those(indices, [&](const te::Expr& index) { return uses(index, axis); }).size() == 1;
  };
  for (size_t dimension = 0; dimension < indices.size(); ++dimension) {
    const te::Affine sum(indices[dimension]);
    const Axes axes = those(sum.terms, std::bind_front(contains, form.rows)),
               taps = those(sum.terms, std::bind_front(contains, form.taps));
    if (sum.terms.size() == 2 && axes.size() == 1 && taps.size() == 1 &&
        std::ranges::min(sum.coefficients) > 0 && is_once(axes[0]) && is_once(taps[0]))
      form.slides.push_back({dimension, axes[0], taps[0], static_cast<int>(sum.coefficient(axes[0])),
                             static_cast<int>(sum.coefficient(taps[0]))});
  }
  if (form.slides.size() != form.taps.size()) form.slides.clear();
  std::ranges::transform(form.slides, form.taps.begin(), &Slide::tap);
}

void set_factors(Form& form, const te::Expr& lhs, const te::Expr& rhs) {
  const double identity = te::identity_of(form.reductions[0].kind, lhs->dtype).to_doubles()[0];
  form.lhs = factor_of(lhs, identity);
  if (rhs) form.rhs = factor_of(rhs, identity);
  if (form.lhs.read && !is_padding(form.lhs)) form.lhs.read = nullptr;
}

std::optional<Form> window_form(Form form, const te::Expr& lhs, const te::Expr& rhs) {
  set_factors(form, lhs, rhs);
  if (!form.lhs.read) return std::nullopt;
  const Axes& indices = form.lhs.read->operands;
  const Axes channels = those(form.axes, [&](const te::Expr& axis) {
    const auto is_whole = [&](const te::Expr& index) {
      return !uses(index, axis) || (those(form.axes, used_by(index)).size() == 1 &&
                                    points_of(those(form.reduced, used_by(index))) == 1);
    };
    return uses(lhs, axis) && (!rhs || uses(rhs, axis)) && std::ranges::all_of(indices, is_whole) &&
           (rhs || contains(indices, axis)) &&
           std::ranges::none_of(form.lhs.guards,
                                [&](const te::Guard& guard) { return uses(guard.condition, axis); });
  });
  if (channels.empty() || (rhs && those(form.axes, used_by(rhs)).size() != 1)) return std::nullopt;
  form.column = channels.back();
  form.rows = those(form.axes, [&](const te::Expr& axis) { return axis != form.column; });
  form.taps = sliding_axes(lhs, form.reduced, form.rows);
  find_slides(form);
  if (form.slides.empty() || points_of(form.taps) != points_of(form.reduced)) return std::nullopt;
  std::erase(form.rows, form.slides.back().axis);
  form.kind = FormKind::Window;
  return form;
}

/// Where the term has (axis + a) / b, makes that quotient and its remainder the axes. Groups and the phases
/// of a transposed convolution then show. Returns the remainders that cover the output exactly.
Axes split_divided_axes(Form& form, te::Substitution& known) {
  Axes axes, remainders;
  for (const te::Expr& whole : form.axes) {
    te::Expr quotient, remainder;
    int64_t offset = 0;
    for (const te::Node* node : te::nodes_of(form.reductions[0].term)) {
      const std::optional<BinaryKind> kind = te::binary_kind(*node);
      if ((kind != BinaryKind::Div && kind != BinaryKind::Mod) || !node->is_exact ||
          node->operands[1]->kind != te::NodeKind::Constant)
        continue;
      const te::Affine dividend(node->operands[0]);
      const int64_t divisor = node->operands[1]->extent() - 1;
      if (dividend.terms != Axes{whole} || dividend.coefficients[0] != 1 || dividend.live != 0 ||
          dividend.offset < 0 || dividend.offset >= divisor)
        continue;
      if (!quotient) {
        offset = dividend.offset;
        quotient = te::axis(whole->name, (whole->count - 1 + offset) / divisor + 1);
        remainder = te::axis(whole->name, divisor);
        known[whole.get()] = quotient * divisor + remainder - offset;
        if (quotient->count * divisor == whole->count) remainders.push_back(remainder);
      }
      if (dividend.offset == offset && divisor == remainder->extent())
        known[node] = kind == BinaryKind::Div ? quotient : remainder;
    }
    axes.push_back(quotient ? quotient : whole);
    if (quotient) axes.push_back(remainder);
  }
  form.axes = axes;
  return remainders;
}

std::optional<Form> contraction_form(Form form, te::Expr lhs, te::Expr rhs) {
  te::Substitution known;
  const Axes remainders = split_divided_axes(form, known);
  for (te::Expr* expression : {&lhs, &rhs, &form.result}) *expression = te::substitute(*expression, known);
  const Axes whole = form.coordinates;
  for (te::Expr& index : form.coordinates) index = te::substitute(index, known);
  set_factors(form, lhs, rhs);

  const auto is_own = [&](const te::Expr& axis) { return uses(rhs, axis) && !uses(lhs, axis); };
  const Axes plain = those(those(form.axes, is_own), std::bind_front(contains, whole)),
             parts = those(remainders, is_own);
  if (plain.empty() && parts.empty()) return std::nullopt;
  form.column = plain.empty() ? parts.front() : plain.back();
  form.batches =
      those(form.axes, [&](const te::Expr& axis) { return uses(rhs, axis) && axis != form.column; });
  form.rows = those(form.axes, std::not_fn(used_by(rhs)));
  const Axes sliding = sliding_axes(lhs, form.reduced, form.rows);
  for (const te::Expr& axis : form.reduced) {
    if (!contains(sliding, axis) &&
        (!form.depth || axis->count.is_live() || axis->extent() > form.depth->extent()))
      form.depth = axis;
  }
  form.taps = those(form.reduced, [&](const te::Expr& axis) { return axis != form.depth; });
  if (form.lhs.read && form.depth) {
    const Axes along =
        those(form.lhs.read->operands, [&](const te::Expr& index) { return uses(index, form.depth); });
    if (along.size() != 1 || !is_linear_in(along, form.depth) ||
        te::Affine(along[0]).coefficient(form.depth) != 1)
      form.lhs.read = nullptr;
  }
  find_slides(form);
  form.kind = FormKind::Contraction;
  return form;
}

/// A pass reads each input in one order, and shares no element between rows by sliding.
bool has_rows(const Form& form) {
  Axes roots = {form.result};
  const Axes others = those(form.axes, [&](const te::Expr& axis) { return !contains(form.reduced, axis); });
  for (const Reduction& reduction : form.reductions) {
    if (!sliding_axes(roots.emplace_back(reduction.term), form.reduced, others).empty()) return false;
  }
  std::map<const te::Stage*, const te::Node*> first_reads;
  const auto same = [](const te::Expr& a, const te::Expr& b) {
    return (a->stays_below(1) && b->stays_below(1)) || te::is_same(*a, *b);
  };
  return std::ranges::all_of(te::nodes_of(roots), [&](const te::Node* node) {
    return !node->source ||
           std::ranges::equal(first_reads.emplace(node->source.get(), node).first->second->operands,
                              node->operands, same);
  });
}

}  // namespace

size_t position_of(const Axes& indices, const te::Expr& axis) {
  return std::ranges::find_if(indices, [&](const te::Expr& index) { return uses(index, axis); }) -
         indices.begin();
}

bool is_linear_in(const Axes& indices, const te::Expr& axis) {
  return std::ranges::all_of(indices, [&](const te::Expr& index) {
    return std::ranges::none_of(te::Affine(index).terms,
                                [&](const te::Expr& term) { return term != axis && uses(term, axis); });
  });
}

std::optional<Form> form_of(const te::Operator& op) {
  const std::optional<Formula> formula = formula_of(op);
  if (!formula) return std::nullopt;
  Form form{*formula};
  form.coordinates = form.axes;
  if (form.reductions.empty()) return form;
  if (form.reductions.size() == 1 && !form.keeps_reduced && form.picks.empty()) {
    const auto& [kind, term, total, pass] = form.reductions[0];
    const bool multiplies = kind == ops::ReduceKind::Sum && te::binary_kind(*term) == BinaryKind::Mul;
    te::Expr lhs = multiplies ? term->operands[0] : term, rhs = multiplies ? term->operands[1] : nullptr;
    // Weights do not slide, and a matrix on the right has the output's last axis.
    const auto claim = [&](const te::Expr& factor, const te::Expr& other) {
      const auto is_own = [&](const te::Expr& axis) { return uses(factor, axis) && !uses(other, axis); };
      return std::pair(!sliding_axes(factor, form.reduced, those(form.axes, is_own)).empty(),
                       form.axes.empty() || !is_own(form.axes.back()));
    };
    if (rhs && claim(rhs, lhs) > claim(lhs, rhs)) std::swap(lhs, rhs);
    if (std::optional<Form> window = window_form(form, lhs, rhs)) return window;
    if (std::optional<Form> contraction = rhs ? contraction_form(form, lhs, rhs) : std::nullopt)
      return contraction;
  }
  form.kind = FormKind::Rows;
  return has_rows(form) ? std::optional(form) : std::nullopt;
}

}  // namespace tilewright::ir
