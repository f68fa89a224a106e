// How a work-group covers a block of a contraction's output. Every GPU template starts and ends this way.
#pragma once

#include "runtime/matrix_units.hpp"
#include "schedules/common/contractions.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {

/// Each thread holds tile_rows x tile_vectors vectors of sums, and the threads form a grid of
/// column_threads x row_threads x slices. Slices take turns along the reduction and add their sums up through
/// local memory, which fills a device with a small output at no extra launch. `parts` cuts the reduction
/// across groups as well, at the price of one.
///
/// A thread's rows and vectors lie a grid apart, so that neighbouring threads touch neighbouring memory.
struct Tiling {
  int tile_rows = 1, tile_vectors = 1, row_threads = 1, column_threads = 1, slices = 1;
  /// The vectors along the depth that a thread loads before it multiplies.
  int unroll = 1;
  int parts = 1;
  /// A thread's rows come in runs of this many neighbours.
  int row_lanes = 1;
  /// An ir::Prefetch.
  int prefetch = 0;
};

/// What a group spends on each step along the reduction, in cycles.
struct StepCost {
  double count;
  /// On the busiest pipe of its compute unit, and from its start to its end.
  double throughput, latency;
  /// What limits the groups that share a unit: the registers of a thread, and anything else.
  double registers, most_groups;
  /// Once, before the first step.
  double start;
  /// The terms of each sum that one step adds.
  int depth = 1;
};

/// Gives a template its estimate and its traits, from its `tile_of` and `step_cost`.
template <typename Template>
struct Stepped : Product {
  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): a template is an aggregate, which others make.
  Stepped(const Product& product) : Product(product) {}
  const Machine& machine = machine_of(target);

  double estimate(const Tiling& tiling) const {
    const auto tile = self().tile_of(tiling);
    return tile.cycles(machine, self().step_cost(tile));
  }
  Traits traits(const Tiling& tiling) const {
    const auto tile = self().tile_of(tiling);
    return tile.traits(machine, self().step_cost(tile));
  }
  const Template& self() const { return static_cast<const Template&>(*this); }
};

/// The lanes of a vector of columns, and of the vectors in which the lhs is loaded.
inline int column_lanes(const ir::Contraction& c) { return fitting_lanes(4, 2 * c.columns.typical() - 1); }
inline int depth_lanes(const ir::Contraction& c) {
  return c.lhs_is_packed && c.depth.is_multiple_of(4) ? 4 : 1;
}
inline int column_vectors(const ir::Contraction& c) { return ceil_div(c.columns.typical(), column_lanes(c)); }

/// The knobs of the grid and of `parts`.
Space<Tiling> grid_space(const ir::Contraction& c);

struct GroupTile : Tiling {
  GroupTile(const Product& product, const Tiling& tiling)
      : Tiling(tiling), c(product.c), n(product.n), target(product.target), lanes(column_lanes(c)) {}

  int threads() const { return column_threads * row_threads * slices; }
  int block_rows() const { return tile_rows * row_threads; }
  int block_columns() const { return tile_vectors * column_threads * lanes; }
  Size row_blocks() const {
    return owns_tile ? ceil_div(runs(), row_threads) : ceil_div(c.rows, block_rows());
  }
  /// With `owns_tile`, the threads' rows within a line, and how many such runs there are in all.
  Runs line() const { return {c.lines ? c.lines->width : c.rows, tile_rows}; }
  Size lines() const { return c.lines ? c.lines->count : 1; }
  Size runs() const { return lines() * line().count(); }
  Size column_blocks() const { return ceil_div(c.columns, block_columns()); }
  Size groups() const { return c.batches * parts * row_blocks() * column_blocks(); }
  int64_t typical_groups() const;
  /// Whether the rhs is loaded in vectors along the depth, as the lhs is.
  bool takes_dots() const { return reads_in_place && c.rhs_lies_along_depth; }
  int sums() const { return tile_rows * tile_vectors * lanes; }
  int64_t reduction_bytes() const { return slices == 1 ? 0 : size_of(c.result) * threads() * sums(); }
  /// The multiply-adds of a compute unit, those past the edges included.
  double padded_work() const {
    return 1.0 * typical_groups() * block_rows() * block_columns() * n.reduction / parts /
           target.device.compute_units;
  }

  /// Checks the device's limits, given what the template itself needs of local memory.
  Refusal refusal(int64_t staging_bytes) const;
  /// A step takes what the busiest pipe of a unit needs for all its groups, or else the latency of one
  /// group's step.
  double cycles(const Machine& machine, const StepCost& step) const;
  /// For a LearnedCost.
  Traits traits(const Machine& machine, const StepCost& step) const;
  /// What it costs that each group works out a held row.
  double holding_cycles(const Machine& machine) const;

  const ir::Contraction& c;
  const Typical& n;
  const Target& target;
  int lanes;
  /// Makes each thread's vectors neighbours, and its rows too. One pointer then reaches all of an operand.
  bool owns_tile = false;
  /// The same for its vectors alone.
  bool owns_columns = false;
  /// The template then loads the rhs by itself, and none is packed.
  bool reads_in_place = false;
  /// If set, each warp is one grid of this unit's.
  const MatrixUnit* unit = nullptr;
};

/// The loops of one group, and each thread's place in it.
struct Group {
  /// The row within the block, and the column within the block, of a thread's sum.
  Expr first_row(const Expr& run) const { return (run * tile.row_threads + row_thread) * tile.row_lanes; }
  Expr local_row(const Expr& index) const {
    return first_row(index / tile.row_lanes) + index % tile.row_lanes;
  }
  Expr local_column(const Expr& vector) const {
    return (tile.owns_tile || tile.owns_columns ? column_thread * tile.tile_vectors + vector
                                                : vector * tile.column_threads + column_thread) *
               tile.lanes +
           lane();
  }
  /// A row of the contraction that is safe to read: past the last, the last.
  Expr readable_row(const Expr& local) const;
  /// With `owns_tile`: the thread's run, which may be past the last, and the line and the pixels that it
  /// reads.
  Expr run() const { return row_block * tile.row_threads + row_thread; }
  Expr line() const;
  Expr pixel(const Expr& index) const;
  /// The panel of the rhs that it reads: past the last, the last.
  Expr own_panel() const;
  /// Has the threads copy a block of width x height, a vector of x each. Neighbouring threads take
  /// neighbouring vectors along x, or else along y.
  void fill_together(int width, int height, int lanes, bool along_x,
                     const std::function<void(const Expr& x, const Expr& y)>& copy) const;

  LoopNest& nest;
  const GroupTile& tile;
  /// One part of the contraction.
  const ir::Contraction& c;
  const ir::PackedRhs& rhs;
  Expr batch, row_block, column_block, slice, row_thread, column_thread;
};

/// How a template wants its weights, as in ir::WeightPacking, and its launch.
struct GroupOptions {
  int panel_width;
  /// Each tap's depth is padded to a multiple of the first, and the whole reduction to one of the second.
  int depth_unit = 1, reduction_unit = 1;
  int subgroup_size = 0;
  int run = 1;
  /// As in ir::Kernel. Larger weights than these would leave the cache before their turn.
  int registers = 0;
  int64_t largest_read_whole = 16 << 20;
};

/// Packs the weights, lets `multiply` add the products to each thread's sums, joins the slices and parts, and
/// stores.
Kernels group_kernels(const GroupTile& tile, const GroupOptions& options, ir::Operands& operands,
                      const std::function<void(const Group& group, const Tile& sum)>& multiply);

}  // namespace tilewright::schedules
