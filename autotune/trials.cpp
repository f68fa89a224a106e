#include "autotune/trials.hpp"

#include <algorithm>
#include <numeric>

#include "autotune/exam.hpp"
#include "autotune/record_source.hpp"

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
constexpr double kLargestPlayoffShare = 0.08;
/// How much longer a kernel that has run before may take, so that a busy machine does not brand it as
/// hanging.
constexpr double kTrust = 4;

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

Trials::Trials(std::vector<Task>& tasks, RecordDatabase& database, const Rig& rig, const Generator& generate,
               const TrialOptions& options)
    : tasks_(tasks),
      database_(database),
      rig_(rig),
      generator_([&tasks, generate](size_t task, const Choice& choice) {
        return generate(tasks[task].workload, tasks[task].target, choice);
      }),
      options_(options),
      exams_(tasks.size()) {
  resume();
}

void Trials::resume() {
  std::vector<Setting> settings;
  std::vector<Record> history;
  std::vector<SearchProblem> problems;
  for (const Task& task : tasks_) {
    problems.push_back({task.spaces, task.blank.extents, [&task](const Choice& choice) {
                          return estimate_cycles(task.workload, task.target, choice);
                        }});
    if (std::ranges::count(settings, task.blank.setting) > 0) continue;
    settings.push_back(task.blank.setting);
    std::ranges::move(database_.of_setting(task.blank.setting), std::back_inserter(history));
  }
  std::vector<Precedent> precedents;
  for (const Record& record : best_records(history)) precedents.push_back({record.extents, record.choice});
  search_.emplace(std::move(problems), std::move(precedents), options_.strategy, options_.seed);

  for (const Record& record : history) {
    const auto task = std::ranges::find_if(tasks_, [&](const Task& each) {
      return each.blank.workload == record.workload && each.blank.setting == record.setting;
    });
    if (task == tasks_.end() || !is_current(record, task->spaces)) continue;
    if (find_violation(task->workload, task->target, record.choice)) continue;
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

std::optional<TrialResult> Trials::examine(Lane& lane, size_t task, Candidate& candidate,
                                           const Effort& effort) {
  if (!candidate.package) {
    const std::optional<Lowered> lowered = lane.lower(task, candidate.choice, effort.timeout_seconds);
    if (!lowered) return std::nullopt;
    if (!lowered->package) return TrialResult{lowered->status, lowered->detail};
    candidate.package = lowered->package;
  }
  LazyExam& lazy = exams_[task];
  std::unique_lock exam_lock(lazy.mutex);
  if (!lazy.exam)
    rig_.run_between_timings(
        [&] { lazy.exam = exam_for_kernel(tasks_[task].workload, tasks_[task].target); });
  Trial trial = *lazy.exam;
  exam_lock.unlock();
  trial.cutoff_ms = effort.cutoff_ms;
  trial.effort_ms = effort.duration_ms;
  trial.evict_bytes = tasks_[task].evict_bytes;
  trial.timeout_seconds = effort.timeout_seconds;

  const Stopwatch watch;
  std::optional<TrialResult> result = lane.measure(*candidate.package, std::move(trial));
  const std::scoped_lock lock(mutex_);
  measuring_seconds_ += watch.milliseconds() / 1e3;
  ++measurements_;
  return result;
}

void Trials::keep_record(Task& task, const Choice& choice, const TrialResult& result) {
  task.records.push_back(task.make_record(choice, result.status, result.milliseconds, result.detail));
  database_.add({&task.records.back(), 1});
  if (result.status == TrialStatus::Ok) return;
  ++task.rejected;
  task.disqualify(choice);
}

void Trials::run_attempt(Lane& lane, const Attempt& attempt) {
  const double timeout = (attempt.is_incumbent ? kTrust : 1) * timeout_for(attempt.best_ms);
  const Stopwatch watch;
  const double cutoff = attempt.is_incumbent ? kNoCutoff : kClearLoser * attempt.best_ms;
  Candidate candidate{attempt.choice};
  const std::optional<TrialResult> result =
      examine(lane, attempt.task, candidate, {cutoff, kTrialMilliseconds, timeout});

  const std::scoped_lock lock(mutex_);
  if (!result) {
    --begun_;
    return;
  }
  Task& task = tasks_[attempt.task];
  keep_record(task, attempt.choice, *result);
  ++task.trials;
  ++finished_;
  if (candidate.package) ++trials_by_machine_[result->machine];
  const bool ran = result->status == TrialStatus::Ok;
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
  const auto work = [&](Lane& lane) {
    while (lane.is_open() && seconds_until(end) > std::min(totals().playoff_seconds, longest_playoff)) {
      std::optional<Attempt> attempt;
      rig_.run_between_timings([&] { attempt = next_attempt(); });
      if (!attempt) return;
      run_attempt(lane, *attempt);
    }
  };
  run_lanes(rig_, generator_, end, work, poll);
}

void Trials::play_off(Lane& lane, size_t index, Deadline end) {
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
      const std::optional<TrialResult> result =
          examine(lane, index, finalists[position], {kNoCutoff, kPlayoffMilliseconds, timeout});
      if (!result && round == 0) return;
      if (!result) break;
      times[position].push_back(result->milliseconds);
      if (result->status == TrialStatus::Ok) continue;
      failed[position] = true;
      const std::scoped_lock failure_lock(mutex_);
      keep_record(task, finalists[position].choice, *result);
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
  const auto work = [&](Lane& lane) {
    while (lane.is_open()) {
      const size_t position = next++;
      if (position >= order.size()) return;
      play_off(lane, order[position], end);
    }
  };
  run_lanes(rig_, generator_, end, work, poll);
  for (Task& task : tasks_) {
    if (!task.winner) task.winner = pick_winner(task, kUnconfirmedMargin);
  }
}

TrialTotals Trials::totals() const {
  const std::scoped_lock lock(mutex_);
  TrialTotals totals{.trials = finished_};
  size_t finalists = 0, most_finalists = 0;
  for (const Task& task : tasks_) {
    totals.rejected += task.rejected;
    totals.before_ms += weight_of(task);
    totals.best_ms += static_cast<double>(task.steps.size()) * task.best_milliseconds();
    const size_t count = finalists_of(task).size();
    finalists += count;
    most_finalists = std::max(most_finalists, count);
  }
  // Playoffs run side by side, but each on one lane.
  const double in_a_row = std::max(static_cast<double>(most_finalists),
                                   static_cast<double>(finalists) / static_cast<double>(rig_.lanes));
  const double seconds_each = measuring_seconds_ / static_cast<double>(std::max<int64_t>(measurements_, 1));
  totals.playoff_seconds = kPlayoffRounds * in_a_row * (seconds_each + kPlayoffMilliseconds / 1e3);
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
