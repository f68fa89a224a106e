// A model's distinct kernels, each with what the tuner has learnt about it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "autotune/record.hpp"
#include "autotune/tune_result.hpp"
#include "targets/selection.hpp"

namespace tilewright {

/// A choice that ran.
struct Candidate {
  Choice choice;
  double milliseconds = 0;
  /// Kept to save lowering it again; null for one from an earlier run.
  std::shared_ptr<const Package> package;
  /// Until its output has been compared with the reference's, it is neither recorded nor chosen.
  bool is_checked = true;
};

struct Task {
  Workload workload;
  Target target;
  std::vector<SearchSpace> spaces;
  /// The steps of the model that share this kernel.
  std::vector<size_t> steps;
  /// What the rest of the model pushes through the device's cache between two runs of this kernel.
  int64_t evict_bytes = 0;
  /// Its tensors take far longer to move and compare than it takes to run, so candidates are timed first.
  bool is_large = false;
  /// What `compile` used before this run. Its time is an estimate until `incumbent_measured`.
  Candidate incumbent;
  bool incumbent_measured = false;
  bool incumbent_failed = false;
  /// The fastest few others, fastest first.
  std::vector<Candidate> challengers;
  /// What this run chose.
  std::optional<Candidate> winner;

  /// The current, valid records of this kernel, from earlier runs and from this one.
  std::vector<Record> records;
  int64_t trials = 0, rejected = 0;
  std::vector<Improvement> curve;

  /// Takes in a trial that showed no fault.
  void admit(Candidate candidate);
  void disqualify(const Choice& choice);
  double best_milliseconds() const;
  /// A record of the choice, dated now.
  Record make_record(const Choice& choice, TrialStatus status, double milliseconds,
                     std::string detail = {}) const;

  /// The fields that all its records share.
  Record blank;
};

/// Passes a compilation's questions on, and so learns which target each workload was meant for.
class TaskFinder : public ChoiceSource {
 public:
  explicit TaskFinder(ChoiceSource& source) : source_(source) {}

  Answer find(const Workload& workload, const Target& target) override;

  /// The tasks of the package that was compiled through this source, in the order of their first steps.
  std::vector<Task> tasks_of(const Package& package) const;

 private:
  ChoiceSource& source_;
  std::map<std::string, Target> targets_;
};

/// Gives each task's winner, and leaves the other workloads to `source`.
class WinnerSource : public ChoiceSource {
 public:
  WinnerSource(std::span<const Task> tasks, ChoiceSource& source) : tasks_(tasks), source_(source) {}

  Answer find(const Workload& workload, const Target& target) override;

 private:
  std::span<const Task> tasks_;
  ChoiceSource& source_;
};

}  // namespace tilewright
