// An operator with its stages written out in one another, so that its structure can be read off.
#pragma once

#include "ops/te/operator.hpp"

namespace tilewright::ir {

using Axes = std::vector<te::Expr>;

struct Reduction {
  ops::ReduceKind kind = ops::ReduceKind::Sum;
  te::Expr term;
  /// The node by which later terms and the result read it.
  te::Expr total;
  /// One more than that of any reduction that its term reads.
  int pass = 0;
};

/// output[axes] = result. All its reductions run over `reduced`, once for each point of the other axes.
struct Formula {
  std::vector<te::StageRef> inputs;
  Axes axes, reduced;
  /// Whether `reduced` are among the output's own axes, as in a softmax.
  bool keeps_reduced = false;
  /// Otherwise, short axes of the output that only `result` uses. They pick among several results of the same
  /// reductions.
  Axes picks;
  /// In the order of their passes.
  std::vector<Reduction> reductions;
  te::Expr result;
};

/// Nothing if the reductions do not line up in that way, or if writing the stages out would repeat too much.
std::optional<Formula> formula_of(const te::Operator& op);

inline bool contains(const Axes& axes, const te::Expr& axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}
/// Those of the axes for which `predicate` holds.
inline Axes those(Axes axes, const auto& predicate) {
  std::erase_if(axes, [&](const te::Expr& axis) { return !predicate(axis); });
  return axes;
}
Sizes extents_of(const Axes& axes);
inline Size points_of(const Axes& axes) { return extents_of(axes).product(); }
/// For axes that are never live, such as a window's.
inline int fixed_points_of(const Axes& axes) { return static_cast<int>(points_of(axes).fixed()); }

}  // namespace tilewright::ir
