// A sum of products as schedules see it. Convolution, transposed convolution, matmul and users' operators all
// come to this.
#pragma once

#include <optional>

#include "ir/derived_weights.hpp"
#include "ir/map.hpp"
#include "ir/rows.hpp"
#include "ir/window.hpp"

namespace tilewright::ir {

/// The lhs of a Contraction by lines. Row `line * width + x` is pixel x of that line.
struct Lines {
  Size width = 1;
  /// How many there are.
  Size count = 1;
  /// If not 0, pixel x + 1 reads at each tap what pixel x reads this many taps later in the same line.
  int stride = 0;
  /// Whether the ends of a line may read padding.
  bool has_edges = false;
  /// False where a whole line of taps lies in the padding. `lhs` may not be called then.
  std::function<Expr(const Expr& batch, const Expr& line, const Expr& tap)> exists;
  std::function<Expr(const Expr& batch, const Expr& line, const Expr& x, const Expr& tap, const Expr& k)> lhs;
};

/// The depthwise convolution that gives a lhs, for schedules that compute it in loops of their own. Its lines
/// and pixels are those of `Lines`, and its channels are the depth.
struct LhsWindow {
  /// Its `finish` is not set.
  Window window;
  std::function<Expr(const Expr& total, const Expr& channel, const Expr& line, const Expr& x)> lhs;
};

/// A lhs of which each work-group first works out its one row, into local memory.
struct HeldRow {
  int64_t bytes = 0;
  /// The instructions for each element, and the passes over the row that must end before those start.
  int work = 0, passes = 0;
  /// `lhs` may be called only after this.
  std::function<void(LoopNest& nest, int threads, const Expr& row)> fill;
};

/// sum[batch, row, column] = the sum over tap and k of lhs(batch, row, tap, k) * rhs(batch, column, tap, k).
///
/// For a convolution, batches are groups, rows are output pixels, columns are output channels, taps are
/// positions in the window and k runs over input channels. Every index must be in range.
struct Contraction {
  using Factor = std::function<Expr(const Expr& batch, const Expr& index, const Expr& tap, const Expr& k)>;

  Size batches = 1, rows = 1, columns = 1;
  int taps = 1;
  Size depth = 1;
  /// The taps in one line of the window.
  int tap_width = 1;
  /// The factors' dtype, and the sum's.
  DType operand = DType::Float32, result = DType::Float32;
  /// Whether the factors are float32 values that are stored as float16, and whether they may be multiplied
  /// so.
  bool half_storage = false, half_products = false;
  /// Whether `accumulate` takes words apart into four bytes each, which then take registers of their own.
  bool unpacks_words = false;
  /// See ops::MatMul::coarse.
  bool is_coarse = false;
  /// `finish` must also be called for this many columns after the last, which fill up an image's texel.
  int spare_columns = 0;
  /// Whether neighbours along k are neighbours in the lhs's memory.
  bool lhs_is_packed = true;
  /// The same for a rhs that is an input and takes one plain load, and whether that holds along its columns.
  bool rhs_lies_along_depth = false, rhs_lies_along_columns = false;
  /// Whether `rhs` may be asked for columns past the last, whose values are of no use.
  bool rhs_takes_any_column = false;
  Factor lhs, rhs;
  /// Set where the rows do not lie evenly in the lhs's memory, but those of one line of pixels do.
  std::optional<Lines> lines;
  /// Set if the rhs is constant.
  std::function<WeightMatrix()> weights;
  /// Set if `weights` gives integers that stand for floats, or what the weights are derived from.
  std::optional<NarrowMatrix> narrow;
  std::optional<DerivedWeights> derived;
  /// See StorageOptions::shared_panel.
  bool weights_are_shared = false;
  /// Whether float32 weights are to be packed as float16, which holds them exactly.
  bool packs_halves = false;
  std::function<Store(const Expr& sum, const Expr& batch, const Expr& row, const Expr& column)> finish;
  /// Whether `lhs` tests for padding or converts its elements, and `stage_lhs` can spare it that.
  bool lhs_is_costly = false;
  /// If not 0, each element of the lhs is itself a sum of this many products.
  int lhs_taps = 0;
  std::optional<LhsWindow> lhs_window;
  /// If not 0, each element of the lhs is worked out from others, in about this many instructions.
  int lhs_work = 0;
  /// The same for all the work on single elements, that of `finish` included.
  int elementwise_work = 0;
  /// If set, the lhs is the result of a norm or the like. `lhs` and `stage_lhs` cannot then work it out.
  std::optional<Rows> lhs_rows;
  std::optional<HeldRow> held_row;
  /// Returns a Map that copies the lhs into scratch, and the factor that then reads it with one plain load.
  /// With `packed`, neighbours along k are neighbours there, and one more element may be read after the last.
  std::function<std::pair<Map, Factor>(bool packed)> stage_lhs;
  /// If not 1, `weights` is of the contraction that `split_depth` cut into this many parts.
  int parts_of_weights = 1;

  /// One step of the sum.
  std::function<Expr(const Expr& total, const Expr& a, const Expr& b)> accumulate = multiply_add;

  Expr zero() const { return identity(ops::ReduceKind::Sum, result); }
  Size reduction() const { return depth * taps; }
};

Contraction as_contraction(const Instance& instance);

/// Cuts the depth into `parts`, which must divide it. The contraction leaves partial sums in scratch, and the
/// Map adds them up and finishes.
std::pair<Contraction, Map> split_depth(Operands& operands, const Contraction& whole, int parts);

/// A contraction of int16 factors as one of half the depth, whose factors are words that hold two each. x86
/// multiplies and adds both halves in one instruction. Its lhs can be read only through `stage_lhs`.
Contraction in_pairs(const Contraction& whole);

}  // namespace tilewright::ir
