// A thread's share of the operands of a matrix unit: runs of halves, which it holds as words.
#pragma once

#include "runtime/matrix_units.hpp"
#include "schedules/common/spread.hpp"

namespace tilewright::schedules {

/// For each call, a thread gives this many halves of a row or a column.
inline constexpr int kRun = 8, kWords = kRun / 2;

using RunElement = std::function<Expr(const Expr& index, const Expr& offset)>;

/// `count` runs of 1, 2 or 4 words. Halves that lie side by side in a buffer are loaded as they are.
Tile load_runs(LoopNest& nest, int count, const RunElement& element, int words = kWords);

/// `count` runs whose words are worked out one by one.
Tile make_runs(LoopNest& nest, int count, const std::function<Expr(const Expr& index, int word)>& word_at,
               int words = kWords);

/// The word of two floats.
Expr half_pair(const Expr& low, const Expr& high);

/// Adds to `sum`, which is vectors by rows. `left` has a run for each row, and `right` two for each vector:
/// the first gives the warp's threads their lanes 0 and 1, and the second their lanes 2 and 3.
void multiply_fragments(LoopNest& nest, const MatrixUnit& unit, const Tile& sum, const Tile& left,
                        const Tile& right);

/// For a rhs whose columns lie side by side. Each band has a run of columns for each of a thread's kRun
/// places along the depth. The result is a `right`, whose sums then need `put_in_order`.
Tile transposed(LoopNest& nest, const std::vector<Tile>& bands);

/// With `band` words in each of those runs, a thread has the sums of `4 * band` neighbouring columns of each
/// band.
void put_in_order(LoopNest& nest, const Tile& sum, int band, const Tile& ordered);

}  // namespace tilewright::schedules
