// A stage's loops with every size settled, and its axes as expressions of their counters.
//
// Where a factor does not divide, the last block moves back to end at the extent. So every step is inside the
// stage, loads need no guard and stay dense, and only a step that repeats another has to be left out.
#pragma once

#include "ir/indexing.hpp"
#include "ops/te/schedule.hpp"

namespace tilewright::schedules::custom {

using Halide::Expr;

enum class LoopKind { Serial, Unrolled, Vector, Block, Thread };

struct Loop {
  /// For people. Code has only `counter`.
  std::string name;
  std::string counter;
  int extent = 1;
  bool reduces = false;
  LoopKind kind = LoopKind::Serial;

  bool is_bound() const { return kind == LoopKind::Block || kind == LoopKind::Thread; }
  Expr value() const;
};

/// One step of all the loops.
struct Step {
  /// The axes, and then the reduce axes.
  ir::Coordinates point;
  /// These fail where the step repeats an element, or a term of a reduction.
  std::vector<Expr> new_element, new_term;
};

/// Loops are numbered as in te::Loop.
class Loops {
 public:
  explicit Loops(const te::Stage& stage);

  std::pair<int, int> split(int loop, int64_t factor);
  int fuse(int outer, int inner);
  void reorder(const std::vector<int>& loops);

  Loop& operator[](int loop) { return loops_[loop]; }
  const Loop& operator[](int loop) const { return loops_[loop]; }
  /// Outermost first.
  const std::vector<int>& order() const { return order_; }
  /// The product of the extents of the loops of a kind, up to just past an int.
  int64_t steps_of(LoopKind kind) const;
  Step step() const;

 private:
  /// `whole` was split into the other two, or fused from them.
  struct Relation {
    bool is_split;
    int whole, outer, inner;
  };

  int add(std::string name, int64_t extent, bool reduces);

  size_t axes_ = 0;
  std::vector<Loop> loops_;
  std::vector<int> order_;
  std::vector<Relation> relations_;
};

}  // namespace tilewright::schedules::custom
