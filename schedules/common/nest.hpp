// The loop nest of one kernel: items that each compute a few register tiles and then store one.
#pragma once

#include <optional>
#include <string>

#include "ir/indexing.hpp"
#include "ir/kernel.hpp"

namespace tilewright::schedules {

using Halide::Expr;
using ir::Coordinates;

/// A small array of vectors that each item has. Loops over it are unrolled.
struct Tile {
  /// Innermost first.
  std::vector<int> extents;
  /// 0 for the nest's own.
  int lanes = 0;
  /// Indices that follow those of the tile and are counters of a reduction. A stage with any is computed anew
  /// in each step of that reduction, and must be given its place with `func.compute_at`.
  int steps = 0;
};

/// A Halide function over (lane, tile indices..., steps..., the nest's axes...).
struct Stage {
  Halide::Func func;
  Halide::Var lane;
  std::vector<Halide::Var> indices, axes;

  /// This item's element in the current lane, or in a given one.
  Expr operator()(const Coordinates& at = {}) const { return in_lane(lane, at); }
  Expr in_lane(const Expr& which, const Coordinates& at = {}) const;
  /// The element of another thread of the group.
  Expr of_thread(const Expr& thread, const Expr& which, const Coordinates& at = {}) const;
};

class Nest {
 public:
  using Value = std::function<Expr(const Coordinates& at)>;

  /// Independent items, one per point of `extents`, innermost first. Once it is finished, `run_as_tasks` or
  /// `run_as_groups` spreads them over the machine.
  Nest(int lanes, const std::vector<int>& extents);
  /// Work-groups whose threads may share data. Axis 0 is the thread, and axis 1 the group.
  static Nest cooperative(int lanes, int threads, int groups);

  int lanes() const { return lanes_; }
  const Halide::Var& lane() const { return lane_; }
  const Halide::Var& axis(int index) const { return axes_[index]; }
  const std::vector<int>& extents() const { return extents_; }
  /// A function of the kernel, for a stage that the methods below do not cover.
  Halide::Func new_function(const std::string& name);

  Stage hold(const std::string& name, const Tile& tile, const Value& value);
  /// Starts from `initial`, and applies `update` at each point of `domain`, whose loops go round the tile's.
  Stage accumulate(const std::string& name, const Tile& tile, const Expr& initial, const Halide::RDom& domain,
                   const std::function<Expr(const Expr& total, const Coordinates& at)>& update);
  /// Like `hold`, in local memory, where the other threads of the group can read it.
  Stage share(const std::string& name, const Tile& tile, const Value& value);
  /// Ends the nest with one Store per point of the tile. With `repeats`, a serial loop of that many steps
  /// goes round the tile, and its counter is the last index.
  void finish(const Tile& tile, const std::function<ir::Store(const Coordinates& at)>& store,
              int repeats = 0);

  /// Cuts the axes into blocks, one per task. `inside` and `outside` order the loops within a block and those
  /// over blocks, innermost first.
  ir::Kernel run_as_tasks(const std::vector<int>& block, const std::vector<int>& inside,
                          const std::vector<int>& outside);
  /// Gives each item a thread.
  ir::Kernel run_as_groups(int group_size);
  /// For a cooperative nest.
  ir::Kernel kernel() const { return {output_, destination_}; }

 private:
  Stage declare(const std::string& name, const Tile& tile);
  void schedule(Stage& stage, const Tile& tile) const;
  void schedule_loops(Halide::Stage definition, const Stage& stage, const Tile& tile) const;
  int lanes_of(const Tile& tile) const { return tile.lanes == 0 ? lanes_ : tile.lanes; }

  int lanes_;
  std::vector<int> extents_;
  bool cooperative_ = false;
  Halide::Var lane_{"lane"};
  std::vector<Halide::Var> axes_;
  /// Where an item's stages are computed. For independent items that is settled last.
  Halide::LoopLevel item_level_;
  Halide::Func output_;
  int destination_ = 0;
  int functions_ = 0;
};

/// A reduction domain with these extents, innermost first.
Halide::RDom reduction_domain(const std::string& name, const std::vector<int>& extents);

/// Covers `extent` with runs of `width`, which must not exceed it. The last run moves back to end at the
/// extent, so that loads stay dense and in range.
struct Runs {
  int extent = 1, width = 1;

  int count() const { return ir::ceil_div(extent, width); }
  Expr index(const Expr& run, const Expr& offset) const;
  /// False for the indices of the last run that the one before has already covered.
  Expr is_new(const Expr& run, const Expr& offset) const;
};

/// Guards a store at `index`, one lane of an aligned vector, against passing `extent`.
void guard_lanes(ir::Store& store, const Expr& index, int extent, int lanes);

/// The largest power of two that is at most `lanes` and `extent`.
int fitting_lanes(int lanes, int extent);

}  // namespace tilewright::schedules
