#include "autotune/tuner.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "autotune/paired_timing.hpp"
#include "autotune/record_source.hpp"
#include "autotune/trial_data.hpp"
#include "core/error.hpp"

namespace tilewright {
namespace {

/// Of the tuned model against the earlier one. A processor is shared with other programs, so one round says
/// little there.
constexpr int kFewestProcessorRounds = 3, kMostRounds = 7;
/// Of the budget, for the rounds beyond the fewest.
constexpr double kRoundsShare = 0.1;
/// A tuned model that takes less than this share of the earlier one's time in every round needs no more
/// rounds.
constexpr double kClearLead = 0.98;
/// How far a run on a GPU may go past its budget to settle a close result.
constexpr double kGraceSeconds = 3;
constexpr double kModelTimeoutSeconds = 600;

bool has_changed(const Task& task) { return task.winner && task.winner->choice != task.incumbent.choice; }

/// Deals the tasks out by their arithmetic, heaviest first, which gives the same shares on every machine.
/// With more parts than tasks, the heaviest are dealt again.
std::vector<Task> share_of(std::vector<Task> tasks, const Package& package, size_t part, size_t parts) {
  std::ranges::stable_sort(tasks, std::greater{}, [&](const Task& task) {
    return std::ssize(task.steps) * package.steps[task.steps.front()].flops;
  });
  std::vector<Task> share;
  for (size_t index = part % tasks.size(); index < tasks.size(); index += parts)
    share.push_back(std::move(tasks[index]));
  return share;
}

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
  Tuner(const Graph& graph, std::span<const Target> targets, const DevicePool& pool, RecordDatabase& database,
        const TunerOptions& options)
      : graph_(graph),
        targets_(targets),
        pool_(pool),
        database_(database),
        options_(options),
        records_(database, options.shipped) {}

  TuneResult run() {
    const double closing_seconds = prepare();
    TuneResult result{.setup_seconds = elapsed()};
    Trials trials(tasks_, database_, pool_, options_.trials);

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
    confirm(result);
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

  bool on_processor() const { return !tasks_.front().target.is_gpu(); }
  int fewest_rounds() const { return on_processor() ? kFewestProcessorRounds : 1; }

  void report(std::string_view phase, const TrialTotals& totals) const {
    const auto budget = static_cast<int64_t>(std::ceil(options_.budget_seconds));
    options_.reporter.progress(fmt::format("{}: {} trials, {} rejected, kernels {:.3f} -> {:.3f} ms", phase,
                                           totals.trials, totals.rejected, totals.before_ms, totals.best_ms),
                               std::min(static_cast<int64_t>(elapsed()), budget - 1), budget);
  }

  Measurement measure(const Package& package, bool profile = false) const {
    std::vector<Measurement> measurements;
    for (Trial trial : trials_) {
      trial.profile = profile;
      trial.effort_ms = (on_processor() ? 100 : std::clamp(5 * options_.budget_seconds, 100.0, 1000.0)) /
                        static_cast<double>(trials_.size());
      trial.timeout_seconds = kModelTimeoutSeconds;
      try {
        measurements.push_back(pool_.measure(package, trial));
      } catch (const InputError&) {
        // The model need not take seeded inputs.
        if (measurements.empty()) throw;
      }
      if (measurements.back().outcome != Outcome::Ok) return measurements.back();
    }
    return measurements.size() == 1 ? measurements[0] : weigh_alike(measurements);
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
    if (options_.parts > 1)
      tasks_ = share_of(std::move(tasks_), before_package_, options_.part, options_.parts);
    const Stopwatch reference_watch;
    checker_ = options_.inputs.empty() ? Checker::seeded(graph_) : Checker(graph_, options_.inputs);
    // Each variant has been checked at a size of its own, so the reference is spared the largest.
    if (options_.check) checker_->widen(0, {Reach::Least, Reach::Small});
    // The last check runs the reference once more, and the model a few times.
    checking_seconds_ = options_.check ? reference_watch.milliseconds() / 1e3 : 0;
    const bool has_half = std::ranges::any_of(
        targets_, [](const Target& target) { return target.precision == Precision::Fp16; });
    trials_ = trials_at_other_sizes(graph_);
    trials_.insert(trials_.begin(),
                   trial_for_model(graph_, has_half ? Precision::Fp16 : Precision::Fp32, *checker_));

    const Stopwatch watch;
    before_ = measure(before_package_, /*profile=*/true);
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
    const double measuring_seconds = watch.milliseconds() / 1e3;
    if (options_.check) checking_seconds_ += measuring_seconds;
    if (!on_processor()) return compile_seconds + measuring_seconds + checking_seconds_;
    // There may be two paired timings, and each round measures two models.
    const double round_seconds = 4 * measuring_seconds;
    return 2 * compile_seconds + checking_seconds_ + kFewestProcessorRounds * round_seconds +
           std::min((kMostRounds - kFewestProcessorRounds) * round_seconds,
                    kRoundsShare * options_.budget_seconds);
  }

  /// Checks the model with the winners, and times it in turn with the earlier one. It gets one of `shares` of
  /// the time that is left.
  PairedTiming time_in_pairs(bool profile, int shares) {
    const double end = elapsed() + (options_.budget_seconds + (on_processor() ? 0 : kGraceSeconds) -
                                    checking_seconds_ - elapsed()) /
                                       shares;
    WinnerSource winners(tasks_, records_);
    tuned_package_ = build_package(graph_, targets_, &winners, options_.reporter);
    PairedTiming timing;
    for (int round = 1; round <= kMostRounds; ++round) {
      const Stopwatch watch;
      timing.last = measure(tuned_package_, profile);
      if (timing.last.outcome != Outcome::Ok) break;
      const Measurement earlier = measure(before_package_, profile);
      if (earlier.outcome != Outcome::Ok) break;
      timing.rounds.push_back({earlier, timing.last});
      if (round < fewest_rounds()) continue;
      const bool is_clear = !profile && timing.worst_ratio() < kClearLead;
      if (is_clear || elapsed() + watch.milliseconds() / 1e3 > end) break;
    }
    return timing;
  }

  /// Returns whether any winner gave way, having proved no faster among the model's other kernels.
  bool drop_false_winners(const PairedTiming& timing) {
    bool dropped = false;
    for (Task& task : tasks_) {
      if (!has_changed(task) || task.incumbent_failed || !timing.refutes(task.steps)) continue;
      task.winner.reset();
      dropped = true;
    }
    return dropped;
  }

  void judge(TuneResult& result) {
    result.before_ms = result.after_ms = result.tuned_ms = before_.milliseconds;
    const auto changed = [&] { return std::ranges::any_of(tasks_, has_changed); };
    PairedTiming timing{before_};
    if (changed()) timing = time_in_pairs(/*profile=*/on_processor(), on_processor() ? 2 : 1);
    if (on_processor() && timing.last.outcome == Outcome::Ok && drop_false_winners(timing))
      timing = changed() ? time_in_pairs(/*profile=*/false, 1) : PairedTiming{before_};

    if (timing.last.outcome != Outcome::Ok) {
      result.verdict = TuneVerdict::Wrong;
      result.problem = timing.last.detail;
    } else if (timing.rounds.empty() && changed()) {
      // The earlier model fails its check.
      result.verdict = TuneVerdict::Improved;
      result.after_ms = result.tuned_ms = timing.last.milliseconds;
    } else if (changed()) {
      const PairedTiming::Round& round = timing.median_round();
      result.before_ms = round.earlier.milliseconds;
      result.tuned_ms = round.tuned.milliseconds;
      result.verdict = result.tuned_ms > result.before_ms ? TuneVerdict::Slower : TuneVerdict::Improved;
      result.after_ms = std::min(result.before_ms, result.tuned_ms);
    }
  }

  /// Checks what compilations would give from now on, just as `check` would.
  void confirm(TuneResult& result) {
    if (!options_.check || result.verdict == TuneVerdict::Wrong) return;
    const CheckReport report =
        options_.check(*checker_, result.verdict == TuneVerdict::Improved ? tuned_package_ : before_package_);
    if (report.passed()) return;
    result.verdict = TuneVerdict::Wrong;
    result.problem = report.problems.front();
    result.after_ms = result.before_ms;
  }

  Stopwatch clock_;
  const Graph& graph_;
  std::span<const Target> targets_;
  const DevicePool& pool_;
  RecordDatabase& database_;
  const TunerOptions& options_;
  RecordSource records_;
  std::vector<Task> tasks_;
  Package before_package_, tuned_package_;
  std::optional<Checker> checker_;
  double checking_seconds_ = 0;
  /// The first has expected values.
  std::vector<Trial> trials_;
  Measurement before_;
};

}  // namespace

std::string_view to_string(TuneVerdict verdict) {
  constexpr std::array<std::string_view, 4> kNames = {"improved", "unchanged", "slower", "wrong"};
  return kNames.at(static_cast<size_t>(verdict));
}

TuneResult tune_model(const Graph& graph, std::span<const Target> targets, const DevicePool& pool,
                      RecordDatabase& database, const TunerOptions& options) {
  return Tuner(graph, targets, pool, database, options).run();
}

}  // namespace tilewright
