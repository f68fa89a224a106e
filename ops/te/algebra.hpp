// Substitution, and indices as sums of multiples.
#pragma once

#include <functional>
#include <map>

#include "ops/te/expression.hpp"

namespace tilewright::te {

using Substitution = std::map<const Node*, Expr>;

/// Replaces the nodes that `known` lists, and adds to it whatever is rebuilt. With `reader`, that makes each
/// Read.
Expr substitute(const Expr& expression, Substitution& known,
                const std::function<Expr(const StageRef&, std::vector<Expr>)>& reader = nullptr);

bool uses(const Expr& expression, const Expr& node);
/// Whether the two apply the same operations to the same axes, tensors and constants.
bool is_same(const Node& a, const Node& b);

/// An integer as a constant plus multiples of axes, and of whatever is not such a sum itself.
struct Affine {
  explicit Affine(const Expr& index) { add(index, 1); }
  void add(const Expr& index, int64_t factor);
  /// Of an axis that is a term of its own; otherwise 0.
  int64_t coefficient(const Expr& axis) const;
  bool is_zero() const;

  std::vector<Expr> terms;
  std::vector<int64_t> coefficients;
  int64_t offset = 0;
  /// The rest of the constant, which a run decides.
  Size live;
};

/// A condition, and the value that it has wherever the expression under it is chosen.
struct Guard {
  Expr condition;
  bool holds = true;
};

/// Appends the guard, cut at each "and" and without its negations.
void append_guards(const Guard& guard, std::vector<Guard>& guards);

}  // namespace tilewright::te
