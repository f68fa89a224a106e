// The two phases of tuning that run candidates: the search, and the playoff among the fastest.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "autotune/allocation.hpp"
#include "autotune/database.hpp"
#include "autotune/search.hpp"
#include "autotune/task.hpp"
#include "autotune/workers.hpp"
#include "core/timing.hpp"

namespace tilewright {

struct TrialOptions {
  Strategy strategy = Strategy::Guided;
  uint64_t seed = 0;
  /// The search ends after this many; 0 for no limit.
  int64_t max_trials = 0;
  /// A candidate that takes longer to lower, to build or to run is recorded as hanging. Slow kernels get
  /// more.
  double timeout_seconds = 10;
  /// See BuildProcess.
  std::filesystem::path builder;
};

struct TrialTotals {
  int64_t trials = 0, rejected = 0;
  /// The model's kernels summed, as they were and with the best found so far.
  double before_ms = 0, best_ms = 0;
  /// About how long a playoff would take now.
  double playoff_seconds = 0;
};

/// Every checked trial is in the database before the next one on its worker begins.
class Trials {
 public:
  /// Resumes from the database's records. The incumbents must have their estimated times.
  Trials(std::vector<Task>& tasks, RecordDatabase& database, const DevicePool& pool,
         const TrialOptions& options);

  /// Tries candidates until only a playoff's worth of time is left before `end`, or nothing is left to try.
  void search(Deadline end, const std::function<void()>& poll);

  /// Times each task's incumbent and challengers again in turn, so that noise does not pick the winner.
  void play_off(Deadline end, const std::function<void()>& poll);

  /// May be called at any time.
  TrialTotals totals() const;
  std::vector<DeviceShare> trials_by_machine() const;

 private:
  struct Attempt {
    size_t task = 0;
    Choice choice;
    /// The task's best time when the trial began.
    double best_ms = 0;
    bool is_incumbent = false;
  };

  struct Effort {
    double cutoff_ms, duration_ms, timeout_seconds;
    bool only_time = false;
  };

  double timeout_for(double milliseconds) const { return options_.timeout_seconds + 20 * milliseconds / 1e3; }
  void resume();
  std::optional<Attempt> next_attempt();
  /// Of a large task: times the candidate, and checks it only if it leads and the checks can be afforded.
  std::optional<TrialResult> screen(Worker& worker, size_t task, Candidate& candidate, Effort effort);
  void run_attempt(Worker& worker, const Attempt& attempt);
  void play_off(Worker& worker, size_t index, Deadline end);
  /// Lowers the candidate unless it has a package, then checks and times it.
  std::optional<TrialResult> measure(Worker& worker, size_t task, Candidate& candidate, const Effort& effort);
  Trial trial_of(size_t task);
  void keep_record(Task& task, const Choice& choice, const TrialResult& result);

  std::vector<Task>& tasks_;
  RecordDatabase& database_;
  const DevicePool& pool_;
  TrialOptions options_;
  struct LazyTrial {
    std::mutex mutex;
    std::optional<Trial> trial;
  };
  std::vector<LazyTrial> trials_;

  /// Guards what follows, the tasks and the database.
  mutable std::mutex mutex_;
  std::optional<Search> search_;
  Allocator allocator_;
  std::vector<bool> incumbent_pending_;
  Stopwatch clock_;
  int64_t begun_ = 0, finished_ = 0;
  std::map<std::string, int64_t> trials_by_machine_;
  /// Of the trials that got as far as the device, waiting for it included.
  double measuring_seconds_ = 0;
  int64_t measurements_ = 0;
  /// Of the checks of large tasks, which are made one at a time.
  double checking_seconds_ = 0;
  int64_t checks_ = 0;
  bool is_checking_ = false;
};

}  // namespace tilewright
