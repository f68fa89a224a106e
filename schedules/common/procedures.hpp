// The kernels of the primitives whose elements are made one after another. All libraries share them.
#pragma once

#include "schedules/common/problem.hpp"

namespace tilewright::schedules {

/// For a workload that is one node of ir::Role::Procedure.
Schedule procedure_schedule(const Problem& problem);

Kernels scatter_kernels(ir::Operands& operands, const Target& target);
Kernels cumulate_kernels(ir::Operands& operands, const Target& target);
Kernels top_k_kernels(ir::Operands& operands, const Target& target);

/// A tensor as rows along one of its axes.
struct RowsAlong {
  RowsAlong(const Sizes& shape, int64_t axis) : axis(axis), length(shape[axis]), others(shape) {
    others[axis] = 1;
  }

  Size count() const { return others.product(); }
  Coordinates at(const Expr& row, const Expr& position) const {
    Coordinates place = ir::unflatten(row, others);
    place[axis] = position;
    return place;
  }

  int64_t axis;
  Size length;
  Sizes others;
};

}  // namespace tilewright::schedules
