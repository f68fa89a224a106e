// The stages of a user's operator as Halide expressions.
#pragma once

#include <functional>

#include "ir/indexing.hpp"
#include "ops/te/expression.hpp"

namespace tilewright::ir {

/// Gives an element of a stage, in its compute type. The coordinates are always inside it.
using StageReader = std::function<Expr(const te::Stage&, const Coordinates&)>;

/// The stage's body at `point`, which has its axes and then its reduce axes.
Expr stage_body(const te::Stage& stage, const Coordinates& point, const StageReader& read);

/// What a reduction starts from.
Expr stage_identity(const te::Stage& stage);

/// A reduction's total after the step at `point`.
Expr stage_update(const te::Stage& stage, const Expr& total, const Coordinates& point,
                  const StageReader& read);

}  // namespace tilewright::ir
