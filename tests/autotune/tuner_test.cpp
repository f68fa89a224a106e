// The tuner's decisions, on a simulated device whose times and failures the tests dictate.
#include "autotune/tuner.hpp"

#include <gmock/gmock.h>

#include <set>

#include "autotune/faults.hpp"
#include "autotune/paired_timing.hpp"
#include "autotune/record_source.hpp"
#include "autotune/scratch_folder.hpp"
#include "autotune/small_model.hpp"
#include "core/error.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

using testing::HasSubstr;

/// What a simulated device does with the nth distinct kernel that it meets, on its nth visit. The default is
/// kernel 0.
using Behaviour = std::function<Measurement(int kernel, int visit, bool whole_model)>;

struct Simulation {
  Measurement measure(const Package& package, const Trial& trial, const Behaviour& behaviour) {
    const std::scoped_lock lock(mutex);
    const auto kernel = static_cast<int>(std::ranges::find(kernels, choice_of(package)) - kernels.begin());
    if (kernel == std::ssize(kernels)) kernels.push_back(choice_of(package));
    const bool whole_model = trial.effort_ms >= 100;
    Measurement measurement = behaviour(kernel, whole_model ? 0 : visits[kernel]++, whole_model);
    if (trial.inputs.empty()) return {.milliseconds = measurement.milliseconds};
    if (!whole_model) checked.insert(kernel);
    if (trial.profile) measurement.step_milliseconds.assign(package.steps.size(), measurement.milliseconds);
    return measurement;
  }

  std::mutex mutex;
  std::vector<Choice> kernels;
  std::map<int, int> visits;
  std::set<int> checked;
};

Measurement takes(double milliseconds) { return {.milliseconds = milliseconds}; }

/// Kernel 3 is the best, and the default the worst.
Measurement third_is_best(int kernel, int /*visit*/, bool /*whole_model*/) {
  return takes(kernel == 0 ? 10 : kernel == 3 ? 5 : 5.5);
}

class Tuning : public testing::Test {
 protected:
  TuneResult tune(const Behaviour& behaviour, int workers = 1) {
    const DevicePool pool{workers,
                          [&](const Package& package, const Trial& trial) {
                            return simulation.measure(package, trial, behaviour);
                          },
                          [](const std::function<void()>& work) { work(); }, [] {}};
    return tune_model(model, {&target, 1}, pool, database, options);
  }

  Choice compiled_choice() {
    RecordSource source(database, {});
    return choice_of(build_package(model, {&target, 1}, &source));
  }

  int64_t count_records(TrialStatus status) {
    return std::ranges::count(database.all(), status, &Record::status);
  }

  ScratchFolder folder;
  RecordDatabase database{folder / "r.db", RecordDatabase::Access::Write};
  Graph model = small_model();
  Target target = imaginary_gpu();
  TunerOptions options{.trials = {.max_trials = 6}};
  Simulation simulation;
};

TEST_F(Tuning, CompilationsUseTheWinner) {
  const TuneResult result = tune(third_is_best);
  EXPECT_EQ(result.verdict, TuneVerdict::Improved);
  EXPECT_EQ(result.trials, 6);
  EXPECT_EQ(result.before_ms, 10);
  EXPECT_EQ(result.after_ms, 5);
  EXPECT_EQ(result.kernels.at(0).curve.back().trial, 4);
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(3));
  EXPECT_EQ(database.all().size(), 6 + 1);
}

TEST_F(Tuning, ALuckyTimeDoesNotWin) {
  tune([](int kernel, int visit, bool whole) {
    return kernel == 2 && visit == 0 ? takes(4.6) : third_is_best(kernel, visit, whole);
  });
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(3));
}

TEST_F(Tuning, AKernelThatIsWrongOnlySometimesDoesNotWin) {
  const TuneResult result = tune([](int kernel, int visit, bool whole) {
    return kernel == 3 && visit == 2 ? Measurement{Outcome::Wrong} : third_is_best(kernel, visit, whole);
  });
  EXPECT_EQ(result.rejected, 1);
  EXPECT_EQ(result.after_ms, 5.5);
  EXPECT_NE(compiled_choice(), simulation.kernels.at(3));
}

TEST_F(Tuning, KeepsTheEarlierChoiceIfTheWholeModelIsSlower) {
  const TuneResult result = tune([](int kernel, int visit, bool whole) {
    return whole && kernel != 0 ? takes(11) : third_is_best(kernel, visit, whole);
  });
  EXPECT_EQ(result.verdict, TuneVerdict::Slower);
  EXPECT_EQ(result.tuned_ms, 11);
  EXPECT_EQ(result.after_ms, 10);
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(0));
}

TEST_F(Tuning, KeepsTheEarlierChoiceIfTheWholeModelIsWrong) {
  const TuneResult result = tune([](int kernel, int visit, bool whole) {
    return whole && kernel != 0 ? Measurement{Outcome::Wrong, 0, "y is off"}
                                : third_is_best(kernel, visit, whole);
  });
  EXPECT_EQ(result.verdict, TuneVerdict::Wrong);
  EXPECT_EQ(result.problem, "y is off");
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(0));
}

TEST_F(Tuning, ALargeKernelsLosersAreNeitherCheckedNorRecorded) {
  model = small_model(/*rows=*/40'000);
  tune([](int kernel, int, bool) {
    if (kernel == 2) return Measurement{Outcome::Wrong, 4.9};
    return takes(kernel == 0 ? 10 : kernel == 3 ? 5 : 20);
  });
  EXPECT_THAT(simulation.checked, testing::ElementsAre(0, 2, 3));
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(3));
  EXPECT_EQ(count_records(TrialStatus::Wrong), 1);
  for (const Record& record : database.all()) {
    const auto kernel = std::ranges::find(simulation.kernels, record.choice) - simulation.kernels.begin();
    EXPECT_TRUE(simulation.checked.contains(static_cast<int>(kernel)));
  }
}

TEST_F(Tuning, OnAProcessorAWinnerMustAlsoWinInsideTheModel) {
  target = resolve_targets("cpu", {}).at(0);
  options.trials.max_trials = 4;
  int tuned_runs = 0;
  // Inside the model it meets one quiet moment, and is otherwise the slower.
  const TuneResult result = tune([&](int kernel, int visit, bool whole) {
    return whole && kernel != 0 ? takes(tuned_runs++ == 0 ? 7 : 11) : third_is_best(kernel, visit, whole);
  });
  EXPECT_EQ(result.verdict, TuneVerdict::Unchanged);
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(0));
}

TEST(PairedTiming, RefutesOnlyTheStepsThatDidNotGetFaster) {
  const auto profile = [](std::vector<double> steps) {
    return Measurement{.step_milliseconds = std::move(steps)};
  };
  // The second round's tuned model met a busy machine. Step 2 wins only when the earlier model meets one.
  const PairedTiming timing{.rounds = {{profile({10, 10, 10}), profile({9, 10.5, 10.5})},
                                       {profile({10, 10, 12}), profile({18, 21, 11})},
                                       {profile({15, 10, 15}), profile({13, 10.5, 13})}}};
  EXPECT_FALSE(timing.refutes(std::vector<size_t>{0}));
  EXPECT_TRUE(timing.refutes(std::vector<size_t>{1}));
  EXPECT_TRUE(timing.refutes(std::vector<size_t>{2}));
}

TEST_F(Tuning, ACancelledRunKeepsItsTrialsAndTheNextResumes) {
  const auto behaviour = [](int kernel, int visit, bool whole) {
    return kernel == 1 ? Measurement{Outcome::Crashed} : third_is_best(kernel, visit, whole);
  };
  options.trials.max_trials = 0;
  options.reporter.on_progress = [&](std::string_view, int64_t, int64_t) {
    const std::scoped_lock lock(simulation.mutex);
    if (simulation.kernels.size() > 5) throw std::domain_error("cancelled");
  };
  EXPECT_THROW(tune(behaviour), std::domain_error);
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(3));

  const size_t tried = simulation.kernels.size();
  options.trials.max_trials = 4;
  options.reporter = {};
  EXPECT_EQ(tune(behaviour).verdict, TuneVerdict::Unchanged);
  EXPECT_EQ(simulation.kernels.size(), tried + 4);
  EXPECT_EQ(simulation.visits[1], 1);
  EXPECT_EQ(compiled_choice(), simulation.kernels.at(3));
}

TEST_F(Tuning, GoesOnWhenLoweringThrowsCrashesOrHangs) {
  options.trials.timeout_seconds = 3;
  options.trials.builder = faulty_builder("lowering", folder);
  const TuneResult result = tune(third_is_best);
  EXPECT_EQ(result.trials, 6);
  EXPECT_EQ(result.rejected, 3);
  const std::vector<Record> records = database.all();
  EXPECT_EQ(records.at(1).status, TrialStatus::Failed);
  EXPECT_EQ(records.at(1).detail, "no such loop");
  EXPECT_EQ(records.at(2).status, TrialStatus::Crashed);
  EXPECT_EQ(records.at(3).status, TrialStatus::TimedOut);
  EXPECT_EQ(result.verdict, TuneVerdict::Improved);
}

TEST_F(Tuning, WorkersNeverTryTheSameCandidate) {
  options.trials.max_trials = 16;
  EXPECT_EQ(tune(third_is_best, /*workers=*/4).trials, 16);
  EXPECT_EQ(simulation.kernels.size(), 16);
}

TEST_F(Tuning, LosingEveryDeviceEndsTheRunAndBlamesNoTrial) {
  const auto behaviour = [](int kernel, int visit, bool whole) {
    if (kernel >= 3) throw ConnectionError("the agent has gone");
    return third_is_best(kernel, visit, whole);
  };
  EXPECT_THAT([&] { tune(behaviour); }, testing::ThrowsMessage<DeviceError>(HasSubstr("has gone")));
  EXPECT_EQ(database.all().size(), 3);
  EXPECT_EQ(count_records(TrialStatus::Ok), 3);
}

}  // namespace
}  // namespace tilewright
