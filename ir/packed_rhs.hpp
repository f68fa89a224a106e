// A contraction's rhs, in the order in which a schedule reads it.
#pragma once

#include "ir/contraction.hpp"

namespace tilewright::ir {

/// The rhs in blocks of columns, padded with zeros as WeightPacking describes.
struct PackedRhs {
  /// `block` counts blocks of columns, and `column` those within one.
  using Reader =
      std::function<Expr(const Expr& batch, const Expr& block, const Expr& step, const Expr& column)>;

  Reader at;
  /// Does the packing at run time, where the rhs is not constant.
  std::optional<Map> packer;
  /// If not 0, only runs of this many columns lie together, and steps follow one another only within those.
  int run = 0;
  /// For narrow weights, the parts of NarrowPanels.
  Reader word, scale, zero;
};

/// The columns of a panel that several kernels share.
int shared_width(const Operands& operands, int columns);

/// `run` is as in WeightPacking, for a rhs that is the kernel's own. A reader's `step` then counts runs, and
/// its `column` the elements within one.
PackedRhs pack_rhs(Operands& operands, const Contraction& contraction, int block, const Size& padded_depth,
                   const Size& steps, int run = 1);

/// Packs constant weights, and reads them for a kernel that widens them into scratch. It takes any column, as
/// Contraction::rhs_takes_any_column says.
Contraction::Factor stored_weights(Operands& operands, const Contraction& contraction);

}  // namespace tilewright::ir
