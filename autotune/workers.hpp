// Runs trials side by side: each worker is a thread with a process that lowers its candidates.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "autotune/build_process.hpp"
#include "rpc/measurer.hpp"

namespace tilewright {

/// What the tuner uses of a Measurer. Tests put a simulated device behind it.
struct DevicePool {
  int workers = 1;
  std::function<Measurement(const Package&, const Trial&)> measure;
  std::function<void(const std::function<void()>&)> run_between_timings;
  std::function<void()> cancel;
  /// Kernels run on the cores that lower them, so a timing waits for every lowering in progress.
  bool shares_cores = false;
};

DevicePool pool_of(Measurer& measurer, bool shares_cores);

using Deadline = std::chrono::steady_clock::time_point;

Deadline deadline_in(double seconds);
double seconds_until(Deadline deadline);

struct TrialResult {
  TrialStatus status = TrialStatus::Ok;
  std::string detail;
  double milliseconds = 0;
  /// The agent's URL; empty for this machine.
  std::string machine;
};

/// What the workers of one run have in common.
struct WorkerGroup {
  const DevicePool& pool;
  Deadline end;
  std::atomic<bool> cancelled = false;
  /// Workers whose candidate is with the pool.
  std::atomic<int> measuring = 0;
};

class Worker {
 public:
  Worker(WorkerGroup& group, const std::filesystem::path& builder) : group_(group), builder_(builder) {}

  bool is_open() const { return !group_.cancelled && seconds_until(group_.end) > 0; }

  // These give nothing if the end of the run cut them short, for which the candidate is not to blame.

  std::optional<Built> lower(const Workload& workload, const Target& target, const Choice& choice,
                             double timeout_seconds);
  std::optional<TrialResult> measure(const Package& package, Trial trial);

 private:
  WorkerGroup& group_;
  BuildProcess builder_;
};

/// Calls `work` once per worker, and returns when all have. Meanwhile `poll` is called on this thread a few
/// times a second. The first exception from either cancels the pool, and is thrown on.
void run_workers(const DevicePool& pool, const std::filesystem::path& builder, Deadline end,
                 const std::function<void(Worker&)>& work, const std::function<void()>& poll);

}  // namespace tilewright
