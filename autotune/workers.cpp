#include "autotune/workers.hpp"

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

DevicePool pool_of(Measurer& measurer, bool shares_cores) {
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

std::optional<Built> Worker::lower(const Workload& workload, const Target& target, const Choice& choice,
                                   double timeout_seconds) {
  // Workers that lower together are then timed one after another. Out of step, each timing would wait for
  // another worker's whole lowering, and only one core would work.
  while (group_.pool.shares_cores && group_.measuring > 0 && is_open())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::optional<Built> lowered;
  group_.pool.run_between_timings([&] {
    if (is_open())
      lowered = builder_.build(workload, target, choice, timeout_seconds, [&] { return is_open(); });
  });
  return lowered;
}

std::optional<TrialResult> Worker::measure(const Package& package, Trial trial) {
  const double left = seconds_until(group_.end);
  if (left <= 0) return std::nullopt;
  const bool shortened = left < trial.timeout_seconds;
  trial.timeout_seconds = std::min(trial.timeout_seconds, left);
  ++group_.measuring;
  // An exception ends the whole group, so the count need not survive one.
  const Measurement measurement = group_.pool.measure(package, trial);
  --group_.measuring;
  if (measurement.outcome == Outcome::Cancelled || (measurement.outcome == Outcome::TimedOut && shortened)) {
    return std::nullopt;
  }
  // A record's time is above 0, and ratios of times are finite.
  constexpr double kOneNanosecond = 1e-6;
  return TrialResult{status_of(measurement.outcome), measurement.detail,
                     std::max(measurement.milliseconds, kOneNanosecond), measurement.machine};
}

void run_workers(const DevicePool& pool, const std::filesystem::path& builder, Deadline end,
                 const std::function<void(Worker&)>& work, const std::function<void()>& poll) {
  WorkerGroup group{pool, end};
  const auto or_cancel = [&](const std::function<void()>& body) {
    try {
      body();
    } catch (...) {
      group.cancelled = true;
      pool.cancel();
      throw;
    }
  };
  const auto run_worker = [&] {
    Worker worker(group, builder);
    work(worker);
  };
  // Each future waits for its thread when it is destroyed, so no exception leaves a thread behind.
  std::vector<std::future<void>> threads;
  or_cancel([&] {
    for (int worker = 0; worker < pool.workers; ++worker)
      threads.push_back(std::async(std::launch::async, or_cancel, run_worker));
    for (std::future<void>& thread : threads) {
      while (thread.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) poll();
      thread.get();
    }
  });
}

}  // namespace tilewright
