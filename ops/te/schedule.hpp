// A user's schedule: directives whose sizes may be knobs. It is plain data, so it travels with its operator.
//
// What is wrong whatever the knobs and the device is an InputError here, at the directive. The rest is found
// when the loops are built. No schedule that passes both can change a result, but for the order of a sum.
#pragma once

#include <map>

#include "ops/te/loop_tree.hpp"

namespace tilewright::te {

class Operator;

struct Knob {
  std::string name;
  /// Ascending.
  std::vector<int64_t> values;
  int64_t initial = 1;
};

/// A number times some knobs.
struct Amount {
  Amount(int64_t value = 1) : number(value) {}
  int64_t number;
  std::vector<std::string> knobs;

  /// Saturates, past any extent.
  int64_t value(const std::map<std::string, int64_t>& config) const;
};
Amount operator*(Amount a, const Amount& b);

/// A loop of a stage, numbered as in its LoopTree.
struct Loop {
  StageRef stage;
  int index = 0;
};

enum class Binding {
  /// Work-groups on OpenCL, and tasks for the threads on the CPU.
  Block,
  /// The threads of a work-group.
  Thread,
};

enum class Space {
  /// Each thread's own: registers, or the stack.
  Private,
  /// OpenCL's local memory, which the threads of a group fill together.
  Local,
};

struct Staging {
  Space space = Space::Private;
  /// The most lanes that the copy moves at once.
  Amount vector = 1;
  /// The tensor's axes as the copy stores them, outermost first; empty to keep them as they are.
  std::vector<int> order;
  /// Unused elements after each innermost run, which spread a column over the banks.
  Amount padding = 0;
};

struct Directive {
  Action action = Action::Split;
  /// Positions in Operator::stages(): whose loops these are, and the tensor that is staged.
  int stage = 0, source = 0;
  std::vector<int> loops;
  /// A Split's factor, or a Prefetch's copies.
  Amount amount;
  Staging staging;
};

class Schedule {
 public:
  /// `target` is cpu, opencl, intel_gen9, mali or adreno. One for opencl also serves the other three.
  Schedule(const Operator& op, std::string target, std::string name = "own");

  /// Something to tune. Untuned, it is `initial`, by default the first of `values`.
  Amount knob(std::string name, std::vector<int64_t> values, std::optional<int64_t> initial = {});

  /// The stage's loops as they stand, outermost first.
  std::vector<Loop> loops(const StageRef& stage) const;
  /// Gives (outer, inner), with `factor` steps in the inner loop. The factor need not divide the extent.
  std::pair<Loop, Loop> split(const Loop& loop, const Amount& factor);
  /// Joins a loop and the one just inside it.
  Loop fuse(const Loop& outer, const Loop& inner);
  /// Puts these loops in this order, outermost first, in the places that they hold among the others.
  void reorder(const std::vector<Loop>& loops);
  void vectorize(const Loop& loop);
  void unroll(const Loop& loop);
  void bind(const Loop& loop, Binding binding);
  /// In each step of `at`, first copies the part of `tensor` that the step reads.
  void stage(const StageRef& tensor, const Loop& at, const Staging& staging = {});
  /// Loads the next step's local copies during this step's work. `copies` is 0 for no prefetch, 1 to wait in
  /// registers, and 2 to also alternate between two copies, which saves a barrier.
  void prefetch(const Loop& loop, const Amount& copies = 1);
  /// Computes an elementwise stage wherever it is read.
  void compute_inline(const StageRef& stage);
  /// Gives a stage a kernel of its own, as any directive on its loops does.
  void compute_root(const StageRef& stage);

  /// What all of the above come to.
  void add(const Directive& directive);
  /// Throws InputError for what only the whole can show, such as a vectorised loop that is not innermost.
  void check_complete() const;
  /// The same with each of these knobs fixed to one of its values.
  Schedule pinned(const std::map<std::string, int64_t>& config) const;

  const std::string& target() const { return target_; }
  const std::string& name() const { return name_; }
  const std::vector<StageRef>& stages() const { return stages_; }
  const std::vector<Knob>& knobs() const { return knobs_; }
  const std::vector<Directive>& directives() const { return directives_; }

 private:
  struct StageState : LoopTree {
    using LoopTree::LoopTree;
    bool is_inline = false, is_root = false;
  };

  int position_of(const StageRef& stage) const;
  void add_on_loops(Directive directive, const std::vector<Loop>& loops);
  void check(const Directive& directive) const;
  void check_amount(const Amount& amount, const char* what, int64_t lowest, int64_t highest) const;
  void check_mark(const Directive& directive) const;
  void check_staging(const Directive& directive) const;
  void check_complete(int stage) const;

  std::string target_, name_;
  std::vector<StageRef> stages_;
  std::vector<StageState> states_;
  std::vector<Knob> knobs_;
  std::vector<Directive> directives_;
};

}  // namespace tilewright::te
