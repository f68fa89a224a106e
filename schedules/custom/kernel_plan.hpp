// All that is decided about one kernel of a user's operator, checked against the device before any code
// exists.
#pragma once

#include "ir/operands.hpp"
#include "schedules/custom/partition.hpp"
#include "schedules/schedule.hpp"

namespace tilewright::schedules::custom {

using Halide::Expr;
using te::LoopKind;
using Loop = te::LoopTree::Loop;

inline Expr value_of(const Loop& loop) { return loop.extent == 1 ? Expr(0) : ir::counter(loop.counter); }

/// One step of all the loops. Where a factor does not divide, the last block moves back to end at the extent.
/// So every step is inside the stage, loads need no guard and stay dense, and only repeats are left out.
struct Step {
  /// The axes, and then the reduce axes.
  ir::Coordinates point;
  /// These fail where the step repeats an element, or a term of a reduction.
  std::vector<Expr> new_element, new_term;
};

Step step_of(const te::Stage& stage, const te::LoopTree& tree);

/// Where the stages of a workload's operator lie.
class Memory {
 public:
  /// Adds scratch to `operands` for each stage that one kernel leaves for another.
  Memory(ir::Operands& operands, const te::Operator& op, const Partition& partition);

  bool is_inlined(const te::Stage& stage) const { return partition_.inlined.contains(&stage); }
  /// An element from its buffer, or computed from buffers.
  Expr read(const te::Stage& stage, const ir::Coordinates& at) const;
  /// Runs the chain's epilogue on an element of its head, and writes the result.
  ir::Store finish(const Chain& chain, const ir::Coordinates& at, Expr value) const;

 private:
  ir::Operands& operands_;
  const Partition& partition_;
  ir::StageReader read_input_;
  std::map<const te::Stage*, int> scratch_;
};

/// Its size is constant, and its place depends on the outer loops.
struct Box {
  ir::Coordinates first;
  Shape extents;
};

/// A part of a tensor, kept close for the loops that read it.
struct Copy {
  const te::Stage* source = nullptr;
  te::Space space = te::Space::Private;
  /// How many of KernelPlan::nest are outside it.
  size_t level = 0;
  Box box;
  /// For a private copy of a local one, the position of that.
  std::optional<size_t> parent;
  /// The tensor's axes in the order in which its source has them, and as the copy does.
  std::vector<int> walk, order;
  std::vector<int64_t> strides;
  int64_t elements = 1;
  int lanes = 1;

  int64_t vectors() const { return element_count(box.extents) / lanes; }
};

/// A copy of at most this many steps is unrolled, which lets it stay in registers.
inline constexpr int kLongestUnrolledCopy = 32;

struct KernelPlan {
  Chain chain;
  Step step;
  /// The loops that are bound to blocks and to threads, and the rest; each outermost first.
  std::vector<Loop> blocks, threads, nest;
  int thread_count = 1;
  /// Of the vector loop. If that has more steps, it is several vectors.
  int lanes = 1;
  /// Local ones first.
  std::vector<Copy> copies;
  ir::Prefetch prefetch = ir::Prefetch::None;
  /// The position in `nest` of the outermost loop that reduces. The totals are an array over the loops inside
  /// it that do not.
  size_t reduction_level = 0;
  std::vector<Loop> tile;
  int64_t totals = 1;
};

/// What the planning of all an operator's kernels shares.
struct Context {
  const te::Operator& op;
  const Target& target;
  const Memory& memory;
  const Config& config;
};

/// Takes the copies and the prefetch from `directives`, which are the head's. What does not fit the device is
/// an InputError.
KernelPlan plan_kernel(const Context& context, const Chain& chain, const te::LoopTree& loops,
                       const std::vector<te::Directive>& directives);

/// Writes the loops, each part between barriers in a loop over threads.
ir::Kernel build_kernel(const KernelPlan& plan, const Memory& memory, const Target& target);

/// The loops as indented text.
std::string describe(const KernelPlan& plan);

}  // namespace tilewright::schedules::custom
