// Weights that kernels read as floats, and that a package stores in a smaller form.
#pragma once

#include "ir/instance.hpp"

namespace tilewright::ir {

/// Each batch is a weighted sum of the matrices of `source`, whose columns are then scaled.
struct DerivedWeights {
  /// As Recipe::mixing.
  Tensor mixing;
  /// `source` has one batch for each of its columns. `scales`, which may be null, has one value a column.
  std::function<WeightMatrix()> source, scales;
};

/// The rhs as it is, with no mixing, if it is constant or has just one scale for each column. A form's taps
/// are still taps.
std::optional<DerivedWeights> scaled_weights(const Instance& instance);

/// Adds the buffer that holds the result in this packing, whose batches may be `parts` times the mixing's
/// rows.
int add_derived(Operands& operands, const DerivedWeights& weights, DType dtype, const WeightPacking& packing,
                int64_t row_length);

}  // namespace tilewright::ir
