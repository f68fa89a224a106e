// Spreads independent items over a machine. The same loops then serve every target.
#pragma once

#include "schedules/common/problem.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {

/// The settings of the schedules whose items are independent.
struct Spread {
  /// The most lanes of a vector.
  int lanes = 1;
  /// On a GPU the threads of a work-group; on the CPU about the vector operations of a task.
  int grain = 1;
  /// The neighbouring rows or pixels of one item, and the threads that share one reduction.
  int run = 1, workers = 1;
};

/// The knobs "PREFIXlanes" and "PREFIXgrain", for vectors along `columns`.
Space<Spread> spread_space(const std::string& prefix, const Target& target, int element_bytes, int columns);
/// A spread that suits most kernels of `elements` elements in all.
Spread default_spread(const Target& target, int element_bytes, int64_t elements);

/// Writes the work of the item at one point of some extents. Both are innermost first.
using Item = std::function<void(LoopNest& nest, const Coordinates& at)>;

/// Cuts the axes into blocks, one per task. `inside` and `outside` order the loops within a block and those
/// over blocks, innermost first.
/// The blocks of a live first axis shrink so that there are `fewest_tasks`.
ir::Kernel as_tasks(const Sizes& extents, const Shape& block, const std::vector<int>& inside,
                    const std::vector<int>& outside, const Item& item, int fewest_tasks = 1);
/// Spreads (column vectors, rows), each item of which takes `work` vector operations. On a GPU each gets a
/// thread.
ir::Kernel spread_items(const Target& target, const Size& columns, const Size& rows, int grain, int work,
                        const Item& item);

/// Sets ir::Kernel::registers where the target has a use for it.
inline ir::Kernel with_registers(ir::Kernel kernel, const Target& target, int registers) {
  kernel.registers = target.has_ptx() ? registers : 0;
  return kernel;
}

/// Registers for a kernel that holds this many values, with room for its loads to be on their way together.
inline int roomy(const Target& target, int values = 0) {
  const int most = machine_of(target).thread_registers;
  return std::clamp(2 * values, (most + 1) / 2, most);
}

/// For a CPU kernel that keeps `bytes` on its stack.
std::optional<std::string> stack_refusal(int64_t bytes);

/// Covers `extent` with runs of `width`, which must not exceed it. The last run moves back to end at the
/// extent, so that loads stay dense and in range. Where the extent is live, the kernel runs only if it is
/// wide enough.
struct Runs {
  Size extent = 1;
  int width = 1;

  Size count() const { return ceil_div(extent, width); }
  Expr index(const Expr& run, const Expr& offset) const;
  /// False for the indices of the last run that the one before has already covered.
  Expr is_new(const Expr& run, const Expr& offset) const;
};

/// An index along an extent that is covered in whole blocks. What lies past the end repeats the last.
inline Expr existing(const Expr& index, const Size& extent, int block) {
  return extent.is_multiple_of(block) ? index : at_most(index, extent - 1);
}

/// Guards a store at `index`, one lane of an aligned vector, against passing `extent`.
void guard_lanes(ir::Store& store, const Expr& index, const Size& extent, int lanes);

/// Joins the lanes of one vector, by halves, into a tile of one element.
Tile fold_lanes(LoopNest& nest, Tile vector, const std::function<Expr(const Expr&, const Expr&)>& join);
/// The same as one expression, for one vector of any tile.
Expr across_lanes(const Tile& tile, const Coordinates& at,
                  const std::function<Expr(const Expr&, const Expr&)>& join);

/// Threads that share a reduction: `count` of them, `stride` apart from `first` on. The count is a power of
/// two.
struct Workers {
  int count = 1, stride = 1;
  Expr first = thread() / count * count;
};

/// Gives each of the workers what all their tiles come to.
Tile join_workers(LoopNest& nest, const Target& target, const Tile& own, const Workers& workers,
                  const std::function<Expr(const Expr&, const Expr&)>& join);

/// The largest power of two that is at most `lanes` and `extent`.
int fitting_lanes(int lanes, const Size& extent);

/// The size of the fewest equal blocks of at most `block` that cover `extent`. `as_tasks` evens out
/// those of a live one.
inline int even_block(const Size& extent, int64_t block) {
  if (extent.is_live()) return static_cast<int>(std::min(block, extent.most()));
  return ceil_div(extent.fixed(), ceil_div(extent.fixed(), block));
}

}  // namespace tilewright::schedules
