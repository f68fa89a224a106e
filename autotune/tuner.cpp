#include "autotune/tuner.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "autotune/exam.hpp"
#include "autotune/record_source.hpp"
#include "core/error.hpp"

namespace tilewright {
namespace {

/// A tuned model that seems slower gets this many rounds against the earlier one, time permitting.
constexpr int kModelRounds = 4;
/// How far a run may go past its budget to confirm a slowdown.
constexpr double kGraceSeconds = 3;
constexpr double kModelTimeoutSeconds = 600;

bool has_changed(const Task& task) { return task.winner && task.winner->choice != task.incumbent.choice; }

/// Records what compilations use from now on, in place of all the trials that this run has weighed.
void settle(std::vector<Task>& tasks, bool keep_winners, RecordDatabase& database) {
  std::vector<Record> changes;
  for (const Task& task : tasks) {
    std::optional<Candidate> chosen = keep_winners ? task.winner : std::nullopt;
    if (!chosen && task.incumbent_measured && !task.incumbent_failed) chosen = task.incumbent;
    const std::vector<Record> standing = contenders(task.records);
    if (chosen && standing.size() == 1 && standing[0].choice == chosen->choice) continue;
    for (Record record : standing) {
      record.superseded = true;
      changes.push_back(std::move(record));
    }
    if (chosen) changes.push_back(task.make_record(chosen->choice, TrialStatus::Ok, chosen->milliseconds));
  }
  database.add(changes);
}

std::vector<TunedKernel> summarise(const std::vector<Task>& tasks) {
  std::vector<TunedKernel> kernels;
  double total = 0;
  for (const Task& task : tasks) {
    const Candidate& best = task.winner ? *task.winner : task.incumbent;
    kernels.push_back({.description = task.blank.description,
                       .uses = static_cast<int>(task.steps.size()),
                       .before_ms = task.incumbent.milliseconds,
                       .after_ms = best.milliseconds,
                       .trials = task.trials,
                       .rejected = task.rejected,
                       .choice = best.choice,
                       .curve = task.curve});
    total += kernels.back().uses * best.milliseconds;
  }
  for (TunedKernel& kernel : kernels) kernel.share = kernel.uses * kernel.after_ms / total;
  std::ranges::stable_sort(kernels, std::greater{}, &TunedKernel::share);
  return kernels;
}

class Tuner {
 public:
  Tuner(const Graph& graph, std::span<const Target> targets, const Rig& rig, RecordDatabase& database,
        const TunerOptions& options)
      : graph_(graph),
        targets_(targets),
        rig_(rig),
        database_(database),
        options_(options),
        records_(database, options.shipped) {}

  TuneResult run() {
    const double closing_seconds = prepare();
    TuneResult result{.setup_seconds = elapsed()};
    Trials trials(tasks_, database_, rig_, options_.generate, options_.trials);

    // However short the budget, a little searching is more use than none.
    constexpr double kShortestSearch = 2;
    const double available = options_.budget_seconds - elapsed() - closing_seconds;
    if (available < kShortestSearch) {
      options_.reporter.note(fmt::format(
          "Compiling and checking the model, before and after, takes about {:.0f} s: give a longer budget",
          elapsed() + closing_seconds));
    }
    const Deadline end = deadline_in(std::max(available, kShortestSearch));
    trials.search(end, [&] { report("Tuning", trials.totals()); });
    result.search_seconds = elapsed() - result.setup_seconds;
    // The playoff may run a little over, since its length is only an estimate.
    const auto grace = std::chrono::milliseconds(1500);
    trials.play_off(end + grace, [&] { report("Timing the finalists", trials.totals()); });
    options_.reporter.progress("Timing the finalists", 1, 1);

    judge(result);
    settle(tasks_, result.verdict == TuneVerdict::Improved, database_);
    result.trials = trials.totals().trials;
    result.rejected = trials.totals().rejected;
    result.kernels = summarise(tasks_);
    result.devices = trials.trials_by_machine();
    result.finish_seconds = elapsed() - result.setup_seconds - result.search_seconds;
    return result;
  }

 private:
  double elapsed() const { return clock_.milliseconds() / 1e3; }

  void report(std::string_view phase, const TrialTotals& totals) const {
    const auto budget = static_cast<int64_t>(std::ceil(options_.budget_seconds));
    options_.reporter.progress(fmt::format("{}: {} trials, {} rejected, kernels {:.3f} -> {:.3f} ms", phase,
                                           totals.trials, totals.rejected, totals.before_ms, totals.best_ms),
                               std::min(static_cast<int64_t>(elapsed()), budget - 1), budget);
  }

  Measurement examine(const Package& package, bool profile = false) const {
    Trial trial = exam_;
    trial.profile = profile;
    trial.effort_ms = std::clamp(5 * options_.budget_seconds, 100.0, 1000.0);
    trial.timeout_seconds = kModelTimeoutSeconds;
    return rig_.measure(package, trial);
  }

  /// Compiles, checks and times the model as it is. Returns how long that will take with the tuned one.
  double prepare() {
    TaskFinder finder(records_);
    before_package_ = build_package(graph_, targets_, &finder, options_.reporter);
    const double compile_seconds = elapsed();
    tasks_ = finder.tasks_of(before_package_);
    if (tasks_.empty()) {
      throw InputError("Nothing to tune: no kernel of this model is generated for {}",
                       before_package_.target);
    }
    exam_ = exam_for_model(graph_, tasks_.front().target.precision, options_.inputs);

    const Stopwatch watch;
    before_ = examine(before_package_, /*profile=*/true);
    if (before_.outcome == Outcome::Refused) throw ModelRefused("{}", before_.detail);
    if (before_.outcome != Outcome::Ok && before_.outcome != Outcome::Wrong) {
      throw DeviceError("The model does not run before tuning: {}", before_.detail);
    }
    if (before_.outcome == Outcome::Wrong) {
      options_.reporter.note(fmt::format("The model fails its check before tuning: {}", before_.detail));
    }
    for (Task& task : tasks_) {
      // A wrong model is not timed, so its kernels are weighed by their arithmetic, at 1 GFLOP/s.
      const size_t step = task.steps.front();
      const double estimate = before_.step_milliseconds.empty()
                                  ? static_cast<double>(before_package_.steps[step].flops) / 1e6
                                  : before_.step_milliseconds.at(step);
      task.incumbent.milliseconds = std::max(estimate, 1e-4);
    }
    return compile_seconds + watch.milliseconds() / 1e3;
  }

  /// Checks the tuned model, and times it in turn with the earlier one.
  void judge(TuneResult& result) {
    result.before_ms = result.after_ms = result.tuned_ms = before_.milliseconds;
    Measurement after = before_;
    std::vector<double> before_times, after_times;
    const bool changed = std::ranges::any_of(tasks_, has_changed);
    if (changed) {
      WinnerSource winners(tasks_, records_);
      const Package package = build_package(graph_, targets_, &winners, options_.reporter);
      for (int round = 0; round < kModelRounds; ++round) {
        const Stopwatch watch;
        after = examine(package);
        after_times.push_back(after.milliseconds);
        if (after.outcome != Outcome::Ok) break;
        const Measurement again = examine(before_package_);
        if (again.outcome != Outcome::Ok) break;
        before_times.push_back(again.milliseconds);
        const bool out_of_time =
            elapsed() + watch.milliseconds() / 1e3 > options_.budget_seconds + kGraceSeconds;
        if (std::ranges::min(after_times) <= std::ranges::min(before_times) || out_of_time) break;
      }
    }
    if (after.outcome != Outcome::Ok) {
      result.verdict = TuneVerdict::Wrong;
      result.problem = after.detail;
    } else if (changed) {
      result.tuned_ms = std::ranges::min(after_times);
      if (!before_times.empty()) result.before_ms = std::ranges::min(before_times);
      const bool slower = !before_times.empty() && result.tuned_ms > result.before_ms;
      result.verdict = slower ? TuneVerdict::Slower : TuneVerdict::Improved;
      result.after_ms = slower ? result.before_ms : result.tuned_ms;
    }
  }

  Stopwatch clock_;
  const Graph& graph_;
  std::span<const Target> targets_;
  const Rig& rig_;
  RecordDatabase& database_;
  const TunerOptions& options_;
  RecordSource records_;
  std::vector<Task> tasks_;
  Package before_package_;
  Trial exam_;
  Measurement before_;
};

}  // namespace

std::string_view to_string(TuneVerdict verdict) {
  constexpr std::array<std::string_view, 4> kNames = {"improved", "unchanged", "slower", "wrong"};
  return kNames.at(static_cast<size_t>(verdict));
}

TuneResult tune_model(const Graph& graph, std::span<const Target> targets, const Rig& rig,
                      RecordDatabase& database, const TunerOptions& options) {
  return Tuner(graph, targets, rig, database, options).run();
}

}  // namespace tilewright
