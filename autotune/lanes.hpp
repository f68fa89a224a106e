// Runs trials side by side: each lane is a thread with a process that lowers its candidates.
#pragma once

#include <atomic>
#include <optional>

#include "autotune/lowering_process.hpp"
#include "rpc/measurer.hpp"

namespace tilewright {

/// What the tuner uses of a Measurer. Tests put a simulated device behind it.
struct Rig {
  int lanes = 1;
  std::function<Measurement(const Package&, const Trial&)> measure;
  std::function<void(const std::function<void()>&)> run_between_timings;
  std::function<void()> cancel;
  /// Kernels run on the cores that lower them, so a timing waits for every lowering in progress.
  bool shares_cores = false;
};

Rig rig_of(Measurer& measurer, bool shares_cores);

Deadline deadline_in(double seconds);
double seconds_until(Deadline deadline);

struct TrialResult {
  TrialStatus status = TrialStatus::Ok;
  std::string detail;
  double milliseconds = 0;
  /// The agent's URL; empty for this machine.
  std::string machine;
};

/// What the lanes of one run have in common.
struct LaneGroup {
  const Rig& rig;
  Deadline end;
  std::atomic<bool> cancelled = false;
  /// Lanes whose candidate is with the rig.
  std::atomic<int> measuring = 0;
};

class Lane {
 public:
  Lane(LaneGroup& group, LoweringProcess::Generator generator)
      : group_(group), lowering_(std::move(generator), group.cancelled) {}

  bool is_open() const { return !group_.cancelled && seconds_until(group_.end) > 0; }

  // These give nothing if the end of the run cut them short, for which the candidate is not to blame.

  std::optional<Lowered> lower(size_t task, const Choice& choice, double timeout_seconds);
  std::optional<TrialResult> measure(const Package& package, Trial trial);

 private:
  LaneGroup& group_;
  LoweringProcess lowering_;
};

/// Calls `work` once per lane, and returns when all have. Meanwhile `poll` is called on this thread a few
/// times a second. The first exception from either cancels the rig, and is thrown on.
void run_lanes(const Rig& rig, const LoweringProcess::Generator& generator, Deadline end,
               const std::function<void(Lane&)>& work, const std::function<void()>& poll);

}  // namespace tilewright
