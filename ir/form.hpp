// The four shapes of loop that the libraries have schedules for, recognised from what an operator computes.
#pragma once

#include "ir/formula.hpp"
#include "ops/te/algebra.hpp"

namespace tilewright::ir {

enum class FormKind {
  /// No reduction.
  Map,
  /// A sum of products in which each factor is used many times: a matrix multiplication at heart.
  Contraction,
  /// A window that slides over each channel by itself.
  Window,
  /// A few passes over each row.
  Rows,
};

/// What a reduction takes in. Where `guards` fail it is the reduction's identity, and elsewhere `read`,
/// perhaps widened.
struct Factor {
  te::Expr value;
  /// Null if it is anything else.
  te::Expr read;
  std::vector<te::Guard> guards;
};

/// The index into axis `dimension` of the lhs is axis * stride + tap * dilation, plus a constant.
struct Slide {
  size_t dimension = 0;
  te::Expr axis, tap;
  int stride = 1, dilation = 1;
};

/// A formula, with the part that each axis plays. Of a Map and of Rows, the formula says everything.
struct Form : Formula {
  FormKind kind = FormKind::Map;
  /// The lhs has a `read` only if its guards say just that the read is inside the tensor. A pool has no rhs.
  Factor lhs, rhs;
  /// The rhs uses `batches` and `column`, and the lhs all but `column`. A Window's channel is its column.
  Axes batches, rows;
  te::Expr column;
  /// The reduced axes. `depth`, which may be null, does not slide.
  te::Expr depth;
  Axes taps;
  /// One for each tap, or else none.
  std::vector<Slide> slides;
  /// The output's indices. An axis that the factors divide is split in two, which may then pass the output's
  /// edges.
  Axes coordinates;
};

/// The position of the first index that uses the axis, or the number of indices.
size_t position_of(const Axes& indices, const te::Expr& axis);

/// Whether each index that uses the axis only adds a multiple of it.
bool is_linear_in(const Axes& indices, const te::Expr& axis);

std::optional<Form> form_of(const te::Operator& op);

}  // namespace tilewright::ir
