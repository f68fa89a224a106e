#include "autotune/trials.hpp"

#include <algorithm>
#include <numeric>

#include "autotune/record_source.hpp"
#include "autotune/trial_data.hpp"

namespace tilewright {
namespace {

/// A candidate this many times slower than the best is not worth timing well.
constexpr double kClearLoser = 1.5;
constexpr double kTrialMilliseconds = 4, kPlayoffMilliseconds = 10;
constexpr double kNoCutoff = std::numeric_limits<double>::max();
constexpr int kPlayoffRounds = 3;
/// A challenger further than this behind the best is not in the playoff.
constexpr double kFinalistRange = 1.12;
/// A challenger must beat the incumbent by this much, so that reruns do not trade equals.
constexpr double kWinningMargin = 1.01;
/// The same where a single trial is all the evidence.
constexpr double kUnconfirmedMargin = 1.05;
constexpr double kLargestPlayoffShare = 0.15;
/// Of the search's time, for checking large tasks' leaders. The playoff checks those that this leaves out.
constexpr double kCheckingShare = 0.1;
/// How much longer a kernel that has run before may take, so that a busy machine does not brand it as
/// hanging.
constexpr double kTrust = 4;
/// The records of other workloads only suggest where to start. A finished run leaves one standing for each
/// kernel.
constexpr int kMostPrecedents = 4000;

double weight_of(const Task& task) {
  return static_cast<double>(task.steps.size()) * task.incumbent.milliseconds;
}

/// The challengers within range of the best, and last the incumbent. Empty if there is nothing to decide.
std::vector<Candidate> finalists_of(const Task& task) {
  std::vector<Candidate> finalists;
  for (const Candidate& challenger : task.challengers) {
    if (challenger.milliseconds <= kFinalistRange * task.best_milliseconds()) finalists.push_back(challenger);
  }
  if (!finalists.empty() && !task.incumbent_failed) finalists.push_back(task.incumbent);
  return finalists;
}

std::optional<Candidate> pick_winner(const Task& task, double margin) {
  if (task.challengers.empty()) {
    return task.incumbent_measured && !task.incumbent_failed ? std::optional(task.incumbent) : std::nullopt;
  }
  const Candidate& challenger = task.challengers.front();
  if (task.incumbent_failed) return challenger;
  if (!task.incumbent_measured) return std::nullopt;
  return challenger.milliseconds * margin < task.incumbent.milliseconds ? challenger : task.incumbent;
}

}  // namespace

Trials::Trials(std::vector<Task>& tasks, RecordDatabase& database, const DevicePool& pool,
               const TrialOptions& options)
    : tasks_(tasks), database_(database), pool_(pool), options_(options), trials_(tasks.size()) {
  resume();
}

void Trials::resume() {
  std::vector<Setting> settings;
  std::vector<Record> history;
  std::vector<SearchProblem> problems;
  for (const Task& task : tasks_) {
    problems.push_back({task.spaces, task.blank.extents, estimator(task.workload, task.target)});
    for (Record& record : database_.of_workload(task.blank.workload)) {
      if (record.setting == task.blank.setting) history.push_back(std::move(record));
    }
    if (std::ranges::count(settings, task.blank.setting) == 0) settings.push_back(task.blank.setting);
  }
  std::vector<Precedent> precedents;
  for (const Setting& setting : settings) {
    for (const Record& record : best_records(database_.latest_of_setting(setting, kMostPrecedents)))
      precedents.push_back({record.extents, record.choice});
  }
  std::vector<decltype(SearchProblem::estimate)> estimators(problems.size());
  std::ranges::transform(problems, estimators.begin(), &SearchProblem::estimate);
  search_.emplace(std::move(problems), std::move(precedents), options_.strategy, options_.seed);

  for (const Record& record : history) {
    const auto task = std::ranges::find_if(tasks_, [&](const Task& each) {
      return each.blank.workload == record.workload && each.blank.setting == record.setting;
    });
    if (task == tasks_.end() || !is_current(record, task->spaces)) continue;
    if (!estimators[task - tasks_.begin()](record.choice)) continue;
    task->records.push_back(record);
    const bool ran = record.status == TrialStatus::Ok;
    search_->observe(task - tasks_.begin(), record.choice,
                     ran ? std::optional(record.milliseconds) : std::nullopt);
    if (!ran) task->disqualify(record.choice);
  }
  for (size_t index = 0; index < tasks_.size(); ++index) {
    Task& task = tasks_[index];
    // Slowest first, so that the incumbent is left with its best time.
    std::vector<Record> standing = contenders(task.records);
    std::ranges::reverse(standing);
    for (const Record& record : standing) task.admit({record.choice, record.milliseconds});
    search_->exclude(index, task.incumbent.choice);
    incumbent_pending_.push_back(!task.incumbent_measured && !task.incumbent_failed);
    allocator_.add_task(static_cast<int>(task.steps.size()), task.best_milliseconds(),
                        std::ssize(task.records));
  }
}

std::optional<Trials::Attempt> Trials::next_attempt() {
  const std::scoped_lock lock(mutex_);
  if (options_.max_trials > 0 && begun_ == options_.max_trials) return std::nullopt;
  while (const std::optional<size_t> index = allocator_.next()) {
    const Task& task = tasks_[*index];
    std::optional<Attempt> attempt;
    if (incumbent_pending_[*index]) {
      incumbent_pending_[*index] = false;
      attempt = Attempt{*index, task.incumbent.choice, task.best_milliseconds(), /*is_incumbent=*/true};
    } else if (std::optional<Choice> choice = search_->propose(*index)) {
      attempt = Attempt{*index, std::move(*choice), task.best_milliseconds()};
    } else {
      allocator_.close(*index);
      continue;
    }
    ++begun_;
    return attempt;
  }
  return std::nullopt;
}

Trial Trials::trial_of(size_t task) {
  LazyTrial& lazy = trials_[task];
  const std::scoped_lock lock(lazy.mutex);
  if (!lazy.trial)
    pool_.run_between_timings(
        [&] { lazy.trial = trial_for_kernel(tasks_[task].workload, tasks_[task].target); });
  return *lazy.trial;
}

std::optional<TrialResult> Trials::measure(Worker& worker, size_t task, Candidate& candidate,
                                           const Effort& effort) {
  if (!candidate.package) {
    const std::optional<Built> lowered =
        worker.lower(tasks_[task].workload, tasks_[task].target, candidate.choice, effort.timeout_seconds);
    if (!lowered) return std::nullopt;
    if (!lowered->package) return TrialResult{lowered->status, lowered->detail};
    candidate.package = lowered->package;
  }
  Trial trial = effort.only_time ? Trial() : trial_of(task);
  trial.cutoff_ms = effort.cutoff_ms;
  trial.effort_ms = effort.duration_ms;
  trial.evict_bytes = tasks_[task].evict_bytes;
  trial.timeout_seconds = effort.timeout_seconds;

  const Stopwatch watch;
  std::optional<TrialResult> result = worker.measure(*candidate.package, std::move(trial));
  const std::scoped_lock lock(mutex_);
  const bool is_large_check = tasks_[task].is_large && !effort.only_time;
  (is_large_check ? checking_seconds_ : measuring_seconds_) += watch.milliseconds() / 1e3;
  ++(is_large_check ? checks_ : measurements_);
  return result;
}

std::optional<TrialResult> Trials::screen(Worker& worker, size_t task, Candidate& candidate, Effort effort) {
  candidate.is_checked = false;
  effort.only_time = true;
  std::optional<TrialResult> timed = measure(worker, task, candidate, effort);
  if (!timed || timed->status != TrialStatus::Ok) return timed;

  std::unique_lock lock(mutex_);
  const bool is_affordable =
      !is_checking_ && checking_seconds_ <= kCheckingShare * clock_.milliseconds() / 1e3;
  if (!is_affordable || timed->milliseconds >= tasks_[task].best_milliseconds()) return timed;
  is_checking_ = true;
  lock.unlock();
  effort.only_time = false;
  effort.timeout_seconds *= kTrust;
  std::optional<TrialResult> checked = measure(worker, task, candidate, effort);
  lock.lock();
  is_checking_ = false;
  candidate.is_checked = checked.has_value();
  return checked ? checked : timed;
}

void Trials::keep_record(Task& task, const Choice& choice, const TrialResult& result) {
  task.records.push_back(task.make_record(choice, result.status, result.milliseconds, result.detail));
  database_.add({&task.records.back(), 1});
  if (result.status == TrialStatus::Ok) return;
  ++task.rejected;
  task.disqualify(choice);
}

void Trials::run_attempt(Worker& worker, const Attempt& attempt) {
  const double timeout = (attempt.is_incumbent ? kTrust : 1) * timeout_for(attempt.best_ms);
  const Stopwatch watch;
  const double cutoff = attempt.is_incumbent ? kNoCutoff : kClearLoser * attempt.best_ms;
  Candidate candidate{attempt.choice};
  const Effort effort{cutoff, kTrialMilliseconds, timeout};
  const std::optional<TrialResult> result = tasks_[attempt.task].is_large && !attempt.is_incumbent
                                                ? screen(worker, attempt.task, candidate, effort)
                                                : measure(worker, attempt.task, candidate, effort);

  const std::scoped_lock lock(mutex_);
  if (!result) {
    --begun_;
    return;
  }
  Task& task = tasks_[attempt.task];
  const bool ran = result->status == TrialStatus::Ok;
  if (candidate.is_checked || !ran) keep_record(task, attempt.choice, *result);
  ++task.trials;
  ++finished_;
  if (candidate.package) ++trials_by_machine_[result->machine];
  search_->observe(attempt.task, attempt.choice, ran ? std::optional(result->milliseconds) : std::nullopt);
  if (ran) {
    candidate.milliseconds = result->milliseconds;
    task.admit(std::move(candidate));
    const bool is_best = result->milliseconds == task.best_milliseconds();
    if (is_best) task.curve.push_back({finished_, clock_.milliseconds() / 1e3, result->milliseconds});
  }
  allocator_.finish(attempt.task, task.best_milliseconds(), watch.milliseconds() / 1e3);
}

void Trials::search(Deadline end, const std::function<void()>& poll) {
  clock_ = {};
  const double longest_playoff = kLargestPlayoffShare * seconds_until(end);
  const auto work = [&](Worker& worker) {
    while (worker.is_open() && seconds_until(end) > std::min(totals().playoff_seconds, longest_playoff)) {
      std::optional<Attempt> attempt;
      pool_.run_between_timings([&] { attempt = next_attempt(); });
      if (!attempt) return;
      run_attempt(worker, *attempt);
    }
  };
  run_workers(pool_, options_.builder, end, work, poll);
}

void Trials::play_off(Worker& worker, size_t index, Deadline end) {
  Task& task = tasks_[index];
  std::unique_lock lock(mutex_);
  std::vector<Candidate> finalists = finalists_of(task);
  lock.unlock();

  std::vector<std::vector<double>> times(finalists.size());
  std::vector<bool> failed(finalists.size());
  for (int round = 0; round < kPlayoffRounds && (round == 0 || seconds_until(end) > 0); ++round) {
    for (size_t position = 0; position < finalists.size(); ++position) {
      if (failed[position]) continue;
      const double timeout = kTrust * timeout_for(finalists[position].milliseconds);
      const Effort effort{kNoCutoff, kPlayoffMilliseconds, timeout, /*only_time=*/task.is_large && round > 0};
      const std::optional<TrialResult> result = measure(worker, index, finalists[position], effort);
      if (!result && round == 0) return;
      if (!result) break;
      times[position].push_back(result->milliseconds);
      failed[position] = result->status != TrialStatus::Ok;
      const std::scoped_lock result_lock(mutex_);
      if (failed[position]) keep_record(task, finalists[position].choice, *result);
      for (Candidate& challenger : task.challengers)
        challenger.is_checked |= challenger.choice == finalists[position].choice;
    }
  }
  if (finalists.empty()) return;

  lock.lock();
  task.challengers.clear();
  for (size_t position = 0; position < finalists.size(); ++position) {
    if (!failed[position]) task.admit({finalists[position].choice, median(times[position])});
  }
  task.winner = pick_winner(task, kWinningMargin);
}

void Trials::play_off(Deadline end, const std::function<void()>& poll) {
  // The heaviest first, in case the time runs out.
  std::vector<size_t> order(tasks_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](size_t index) { return weight_of(tasks_[index]); });
  std::atomic<size_t> next = 0;
  const auto work = [&](Worker& worker) {
    while (worker.is_open()) {
      const size_t position = next++;
      if (position >= order.size()) return;
      play_off(worker, order[position], end);
    }
  };
  run_workers(pool_, options_.builder, end, work, poll);
  for (Task& task : tasks_) {
    std::erase_if(task.challengers, [](const Candidate& challenger) { return !challenger.is_checked; });
    if (!task.winner) task.winner = pick_winner(task, kUnconfirmedMargin);
  }
}

TrialTotals Trials::totals() const {
  const std::scoped_lock lock(mutex_);
  TrialTotals totals{.trials = finished_};
  size_t finalists = 0, most_finalists = 0, large_finalists = 0;
  for (const Task& task : tasks_) {
    totals.rejected += task.rejected;
    totals.before_ms += weight_of(task);
    totals.best_ms += static_cast<double>(task.steps.size()) * task.best_milliseconds();
    const size_t count = finalists_of(task).size();
    finalists += count;
    large_finalists += task.is_large ? count : 0;
    most_finalists = std::max(most_finalists, count);
  }
  // Playoffs run side by side, but each on one worker.
  const double in_a_row = std::max(static_cast<double>(most_finalists),
                                   static_cast<double>(finalists) / static_cast<double>(pool_.workers));
  const double seconds_each = measuring_seconds_ / static_cast<double>(std::max<int64_t>(measurements_, 1));
  totals.playoff_seconds = kPlayoffRounds * in_a_row * (seconds_each + kPlayoffMilliseconds / 1e3);
  totals.playoff_seconds += static_cast<double>(large_finalists) * checking_seconds_ /
                            static_cast<double>(std::max<int64_t>(checks_, 1));
  return totals;
}

std::vector<DeviceShare> Trials::trials_by_machine() const {
  const std::scoped_lock lock(mutex_);
  std::vector<DeviceShare> shares;
  shares.reserve(trials_by_machine_.size());
  for (const auto& [machine, trials] : trials_by_machine_)
    shares.push_back({machine.empty() ? "local" : machine, trials});
  return shares;
}

}  // namespace tilewright
