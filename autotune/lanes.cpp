#include "autotune/lanes.hpp"

#include <algorithm>
#include <future>
#include <thread>

namespace tilewright {
namespace {

TrialStatus status_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::Ok: return TrialStatus::Ok;
    case Outcome::Wrong: return TrialStatus::Wrong;
    case Outcome::Refused: return TrialStatus::Failed;
    case Outcome::Crashed: return TrialStatus::Crashed;
    case Outcome::TimedOut:
    case Outcome::Cancelled: break;
  }
  return TrialStatus::TimedOut;
}

}  // namespace

Rig rig_of(Measurer& measurer, bool shares_cores) {
  return {measurer.concurrency(), std::bind_front(&Measurer::measure, &measurer),
          std::bind_front(&Measurer::run_between_timings, &measurer),
          std::bind_front(&Measurer::cancel, &measurer), shares_cores};
}

Deadline deadline_in(double seconds) {
  // Much longer would overflow the clock's nanoseconds.
  constexpr double kTenYears = 3.2e8;
  const std::chrono::duration<double> wait(std::min(seconds, kTenYears));
  return Deadline::clock::now() + std::chrono::duration_cast<Deadline::duration>(wait);
}

double seconds_until(Deadline deadline) {
  return std::chrono::duration<double>(deadline - Deadline::clock::now()).count();
}

std::optional<Lowered> Lane::lower(size_t task, const Choice& choice, double timeout_seconds) {
  // Lanes that lower together are then timed one after another. Out of step, each timing would wait for
  // another lane's whole lowering, and only one core would work.
  while (group_.rig.shares_cores && group_.measuring > 0 && is_open())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::optional<Lowered> lowered;
  group_.rig.run_between_timings([&] {
    if (is_open()) lowered = lowering_.lower(task, choice, timeout_seconds, group_.end);
  });
  return lowered;
}

std::optional<TrialResult> Lane::measure(const Package& package, Trial trial) {
  const double left = seconds_until(group_.end);
  if (left <= 0) return std::nullopt;
  const bool shortened = left < trial.timeout_seconds;
  trial.timeout_seconds = std::min(trial.timeout_seconds, left);
  ++group_.measuring;
  // An exception ends the whole group, so the count need not survive one.
  const Measurement measurement = group_.rig.measure(package, trial);
  --group_.measuring;
  if (measurement.outcome == Outcome::Cancelled || (measurement.outcome == Outcome::TimedOut && shortened)) {
    return std::nullopt;
  }
  // A record's time is above 0, and ratios of times are finite.
  constexpr double kOneNanosecond = 1e-6;
  return TrialResult{status_of(measurement.outcome), measurement.detail,
                     std::max(measurement.milliseconds, kOneNanosecond), measurement.machine};
}

void run_lanes(const Rig& rig, const LoweringProcess::Generator& generator, Deadline end,
               const std::function<void(Lane&)>& work, const std::function<void()>& poll) {
  LaneGroup group{rig, end};
  const auto or_cancel = [&](const std::function<void()>& body) {
    try {
      body();
    } catch (...) {
      group.cancelled = true;
      rig.cancel();
      throw;
    }
  };
  const auto run_lane = [&] {
    Lane lane(group, generator);
    work(lane);
  };
  // Each future waits for its thread when it is destroyed, so no exception leaves a thread behind.
  std::vector<std::future<void>> threads;
  or_cancel([&] {
    for (int lane = 0; lane < rig.lanes; ++lane)
      threads.push_back(std::async(std::launch::async, or_cancel, run_lane));
    for (std::future<void>& thread : threads) {
      while (thread.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) poll();
      thread.get();
    }
  });
}

}  // namespace tilewright
