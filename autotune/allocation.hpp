// Shares the tuning time out among a model's kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tilewright {

/// Gives each trial to the task where a second of tuning is expected to cut the model's latency most.
class Allocator {
 public:
  /// `uses` kernels of the model share the task, and each takes about `milliseconds`.
  void add_task(int uses, double milliseconds, int64_t earlier_trials = 0);

  /// The task that gets the next trial, which counts as begun. Nothing once all are closed.
  std::optional<size_t> next();

  /// A trial took `seconds`, and the task's best time is now `best_milliseconds`.
  void finish(size_t task, double best_milliseconds, double seconds);

  /// The task has nothing left to try.
  void close(size_t task) { tasks_.at(task).open = false; }

 private:
  struct Task {
    int uses = 1;
    double milliseconds = 0;
    int64_t begun = 0;
    /// The best time after each trial of this run.
    std::vector<double> history;
    double seconds = 0;
    bool open = true;
  };

  double expected_gain(const Task& task) const;

  std::vector<Task> tasks_;
  int64_t finished_ = 0;
  double seconds_ = 0;
};

}  // namespace tilewright
