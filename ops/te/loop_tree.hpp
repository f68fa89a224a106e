// A stage's loops as directives split, fuse, order and mark them.
#pragma once

#include <array>

#include "ops/te/expression.hpp"

namespace tilewright::te {

/// Blocks are work-groups on a GPU, and tasks on the CPU.
enum class LoopKind { Serial, Unrolled, Vector, Block, Thread };

enum class Action { Split, Fuse, Reorder, Vectorize, Unroll, Block, Thread, Stage, Prefetch, Inline, Root };

/// Of Vectorize, Unroll, Block or Thread.
inline LoopKind kind_of(Action mark) {
  using enum LoopKind;
  return std::array{Vector, Unrolled, Block, Thread}.at(static_cast<size_t>(mark) -
                                                        static_cast<size_t>(Action::Vectorize));
}

/// Loops are numbered: the stage's axes first, then its reduce axes, then those that directives make.
struct LoopTree {
  struct Loop {
    /// For people. Code has only `counter`.
    std::string name, counter;
    /// It saturates.
    int extent = 1;
    bool reduces = false;
    LoopKind kind = LoopKind::Serial;
    bool holds_copy = false;
  };
  /// `whole` was split into the other two, or fused from them.
  struct Relation {
    bool is_split;
    int whole, outer, inner;
  };

  explicit LoopTree(const Stage& stage);
  /// Returns the newest loop: the one that a Fuse makes, or a Split's inner one, which follows its outer one.
  int apply(Action action, const std::vector<int>& on, int64_t factor = 1);
  int add(const std::string& name, int64_t extent, bool reduces);

  std::vector<Loop> loops;
  /// Those that exist now, outermost first.
  std::vector<int> order;
  std::vector<Relation> relations;
};

}  // namespace tilewright::te
