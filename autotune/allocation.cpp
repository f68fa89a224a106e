#include "autotune/allocation.hpp"

#include <algorithm>
#include <cmath>

namespace tilewright {
namespace {

/// Trials over which recent progress is judged, and how far it is trusted to go on.
constexpr size_t kWindow = 32;
constexpr double kMomentum = 0.3;
/// Before any evidence, trial n is expected to gain kPriorGain / (n + kPriorTrials) of the kernel's time. By
/// itself this shares the trials out in proportion to the kernels' times.
constexpr double kPriorGain = 0.15, kPriorTrials = 2;

}  // namespace

void Allocator::add_task(int uses, double milliseconds, int64_t earlier_trials) {
  tasks_.push_back({.uses = uses, .milliseconds = milliseconds, .begun = earlier_trials});
}

double Allocator::expected_gain(const Task& task) const {
  double rate = kPriorGain / (static_cast<double>(task.begun) + kPriorTrials);
  if (!task.history.empty()) {
    const double earlier = task.history[task.history.size() - std::min(task.history.size(), kWindow + 1)];
    rate += kMomentum * std::log(std::max(earlier / task.milliseconds, 1.0)) / kWindow;
  }
  // The mean over all tasks counts as a few trials, so that one hang does not starve a task.
  constexpr double kBorrowedTrials = 8;
  const double mean = finished_ > 0 && seconds_ > 0 ? seconds_ / static_cast<double>(finished_) : 1;
  const double seconds_per_trial =
      (task.seconds + kBorrowedTrials * mean) / (static_cast<double>(task.history.size()) + kBorrowedTrials);
  return task.uses * task.milliseconds * rate / seconds_per_trial;
}

std::optional<size_t> Allocator::next() {
  std::optional<size_t> best;
  for (size_t index = 0; index < tasks_.size(); ++index) {
    if (!tasks_[index].open) continue;
    if (!best || expected_gain(tasks_[index]) > expected_gain(tasks_[*best])) best = index;
  }
  if (best) ++tasks_[*best].begun;
  return best;
}

void Allocator::finish(size_t task, double best_milliseconds, double seconds) {
  Task& state = tasks_.at(task);
  state.milliseconds = best_milliseconds;
  state.history.push_back(best_milliseconds);
  state.seconds += seconds;
  ++finished_;
  seconds_ += seconds;
}

}  // namespace tilewright
