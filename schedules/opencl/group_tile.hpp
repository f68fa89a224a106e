// How a work-group covers a block of a contraction's output. Every OpenCL scheme starts and ends this way.
#pragma once

#include "schedules/common/nest.hpp"
#include "schedules/common/scheme.hpp"

namespace tilewright::schedules::opencl {

/// What a group spends on each step along the reduction, in cycles.
struct StepCost {
  double count;
  /// On the busiest pipe of its compute unit, and from its start to its end.
  double throughput, latency;
  /// What limits the groups that share a unit: the registers of a thread, and anything else.
  double registers, most_groups;
  /// Once, before the first step.
  double start;
};

/// Each thread holds tile_rows x tile_vectors vectors of sums, and the threads form a grid of
/// column_threads x row_threads x slices. Slices take turns along the reduction and add their sums up through
/// local memory, which fills a device with a small output at no extra launch. `parts` cuts the reduction
/// across groups as well, at the price of one.
///
/// A thread's rows and vectors lie a grid apart, so that neighbouring threads touch neighbouring memory.
struct GroupTile {
  /// Reads the knobs named after the members. Those that the config lacks are 1.
  GroupTile(const ir::Contraction& contraction, const Config& config);

  int threads() const { return column_threads * row_threads * slices; }
  double warps() const { return ir::ceil_div(threads(), 32); }
  int block_rows() const { return tile_rows * row_threads; }
  int block_columns() const { return tile_vectors * column_threads * lanes; }
  int64_t groups() const { return int64_t{batches} * parts * row_blocks() * column_blocks(); }
  int row_blocks() const { return ir::ceil_div(rows, block_rows()); }
  int column_blocks() const { return ir::ceil_div(columns, block_columns()); }
  int sums() const { return tile_rows * tile_vectors * lanes; }
  int64_t reduction_bytes() const { return slices == 1 ? 0 : int64_t{threads()} * sums() * sum_bytes; }

  /// Checks the device's limits, given what the scheme itself needs of local memory.
  Refusal refusal(const Target& target, int64_t staging_bytes) const;
  /// A compute unit issues four warps of 32 threads a cycle. A step takes what its busiest pipe needs for all
  /// its
  /// groups, or else the latency of one group's step.
  double cycles(const Target& target, const StepCost& step) const;
  /// The cycles that adding up slices and parts takes.
  double finishing_cycles(const Target& target) const;

  int batches, rows, columns, depth, sum_bytes;
  int lanes, tile_rows, tile_vectors, row_threads, column_threads, slices, parts;
  /// Makes each thread's vectors neighbours, for devices where a thread does best to read a cache line alone.
  bool own_columns = false;
  /// A thread's rows come in runs of this many neighbours.
  int row_lanes;
};

/// The lanes of a vector of columns.
int column_lanes(const ir::Contraction& contraction);

/// The knobs that GroupTile reads, in the order of its members.
std::vector<Knob> group_tile_knobs(const ir::Contraction& contraction);

/// The nest of one such kernel, and each thread's place in it.
class GroupNest {
 public:
  /// `part` is the contraction after any split into parts.
  GroupNest(const ir::Contraction& part, const GroupTile& tile);

  /// The row within the block, and the column within the block, of a thread's sum.
  Expr local_row(const Expr& index) const {
    return tile_.row_lanes == 1 ? first_row(index)
                                : first_row(index / tile_.row_lanes) + index % tile_.row_lanes;
  }
  Expr first_row(const Expr& run) const { return (run * tile_.row_threads + row_thread_) * tile_.row_lanes; }
  Expr local_column(const Expr& vector) const {
    return (tile_.own_columns ? column_thread * tile_.tile_vectors + vector
                              : vector * tile_.column_threads + column_thread) *
               tile_.lanes +
           nest.lane();
  }
  /// A row of the contraction that is safe to read: past the last, the last.
  Expr readable_row(const Expr& local) const;
  /// Adds up the slices of `sum`, a stage over (vector, row), and stores the result.
  ir::Kernel finish(const Stage& sum);

  Nest nest;
  Expr batch, column_block, column_thread, slice;

 private:
  const ir::Contraction& part_;
  const GroupTile& tile_;
  Expr row_block_, row_thread_;
};

/// Has a group's threads fill `block`, a function of (x, y, ...) in local memory, with a vector of x each.
/// Neighbouring threads take neighbouring vectors along x, or else along y.
void fill_together(Halide::Func& block, int width, int height, int lanes, bool along_x, int threads);

/// The multiply-adds that the tile runs, those past the edges included, for a compute unit.
double padded_work(const ir::Contraction& contraction, const GroupTile& tile, const Target& target);

/// Builds the scheme's kernel through `kernels`, with the split into parts around it.
Kernels with_parts(const ir::Contraction& whole, const GroupTile& tile, const Target& target,
                   ir::Operands& operands,
                   const std::function<Kernels(const ir::Contraction& part)>& kernels);

}  // namespace tilewright::schedules::opencl
