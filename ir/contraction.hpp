// Convolution, transposed convolution and matmul as one algorithm, so that one schedule serves all three.
#pragma once

#include <optional>

#include "ir/map.hpp"
#include "ir/operands.hpp"
#include "ir/weights.hpp"

namespace tilewright::ir {

/// sum[batch, row, column] = the sum over tap and k of lhs(batch, row, tap, k) * rhs(batch, column, tap, k).
///
/// For a convolution, batches are groups, rows are output pixels, columns are output channels, taps are
/// positions in the window and k runs over input channels. Every index must be in range.
struct Contraction {
  using Factor = std::function<Expr(const Expr& batch, const Expr& index, const Expr& tap, const Expr& k)>;

  int batches = 1, rows = 1, columns = 1, taps = 1, depth = 1;
  /// The taps in one line of the window.
  int tap_width = 1;
  /// The factors' dtype, and the sum's.
  DType operand = DType::Float32, result = DType::Float32;
  /// Whether the factors are float32 values that are stored as float16.
  bool half_storage = false;
  /// Whether neighbours along k are neighbours in the lhs's memory.
  bool lhs_is_packed = true;
  Factor lhs, rhs;
  /// Set if the rhs is constant.
  std::function<WeightMatrix()> weights;
  std::function<Store(const Expr& sum, const Expr& batch, const Expr& row, const Expr& column)> finish;
  /// Whether `lhs` tests for padding or converts its elements.
  bool lhs_is_costly = false;
  /// If not 0, each element of the lhs is itself a sum of this many products.
  int lhs_taps = 0;
  /// Returns a Map that copies the lhs into scratch, and the factor that then reads it with one plain load.
  /// With `packed`, neighbours along k are neighbours there, and one more element may be read after the last.
  std::function<std::pair<Map, Factor>(bool packed)> stage_lhs;
  /// Of two factors that have been widened to the sum's type.
  std::function<Expr(const Expr&, const Expr&)> multiply = std::multiplies<Expr>{};

  int64_t reduction() const { return int64_t{taps} * depth; }
};

/// The algorithm of a workload whose anchor is a Contraction.
Contraction as_contraction(Operands& operands);

/// The rhs in blocks of columns, padded with zeros as WeightPacking describes.
struct PackedRhs {
  /// `block` counts blocks of columns, and `column` those within one.
  std::function<Expr(const Expr& batch, const Expr& block, const Expr& step, const Expr& column)> at;
  /// Does the packing at run time, where the rhs is not constant.
  std::optional<Map> packer;
};

PackedRhs pack_rhs(Operands& operands, const Contraction& contraction, int block, int padded_depth,
                   int steps);

/// Cuts the depth into `parts`, which must divide it. The contraction leaves partial sums in scratch, and the
/// Map adds them up and finishes.
std::pair<Contraction, Map> split_depth(Operands& operands, const Contraction& whole, int parts);

}  // namespace tilewright::ir
