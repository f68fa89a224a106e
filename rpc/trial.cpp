#include "rpc/trial.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/timing.hpp"
#include "runtime/descriptions.hpp"

namespace tilewright {
namespace {

constexpr double kMinSamples = 3, kMaxSamples = 2000;
constexpr double kMaxProfileRuns = 100;

/// Empty if nothing is wrong.
std::string find_fault(Session& session, const Trial& trial, const TensorMap& outputs) {
  for (const auto& [name, expected] : trial.expected) {
    if (!outputs.contains(name)) throw InputError("the package has no output \"{}\" to compare", name);
    const auto tolerance = trial.tolerances.find(name);
    const Comparison comparison = compare(
        outputs.at(name), expected, tolerance == trial.tolerances.end() ? Tolerance{} : tolerance->second);
    if (!comparison.passed()) return fmt::format("output \"{}\": {}", name, comparison.problem);
  }
  for (size_t step = 0; step < session.package().steps.size(); ++step) {
    if (!session.overrun_buffers(step).empty())
      return describe_step(session.package(), step) + " wrote outside its buffers";
  }
  return {};
}

template <typename Function>
double time_call(Function function) {
  const Stopwatch stopwatch;
  function();
  return stopwatch.milliseconds();
}

std::vector<double> take_samples(Session& session, const Trial& trial, int count) {
  if (session.package().steps.size() == 1) return session.time_step(0, count, trial.evict_bytes);
  std::vector<double> samples(count);
  for (double& sample : samples) sample = time_call([&] { session.rehearse(); });
  return samples;
}

double time_package(Session& session, const Trial& trial) {
  // The lesser of two, so that one stray delay does not abandon a good kernel.
  const double first = quantile(take_samples(session, trial, 2), 0);
  if (first > trial.cutoff_ms) return first;
  // Even an empty kernel takes some microseconds to launch and to time, and an eviction takes some tens.
  const double count = trial.effort_ms / std::max(first, trial.evict_bytes > 0 ? 0.1 : 0.01);
  return median(take_samples(session, trial, static_cast<int>(std::clamp(count, kMinSamples, kMaxSamples))));
}

}  // namespace

Measurement run_trial(Session& session, const Trial& trial) {
  session.poison();
  if (trial.inputs.empty() && trial.expected.empty() && !trial.return_outputs && !trial.profile &&
      session.package().steps.size() == 1) {
    const double milliseconds = time_package(session, trial);
    const std::string fault = find_fault(session, {}, {});
    return fault.empty() ? Measurement{.milliseconds = milliseconds} : Measurement{Outcome::Wrong, 0, fault};
  }
  session.reset();
  TensorMap outputs = session.rehearse(trial.inputs);
  Measurement measurement{.detail = find_fault(session, trial, outputs)};
  if (measurement.detail.empty()) {
    measurement.milliseconds = time_package(session, trial);
    if (trial.profile) {
      const double runs = trial.effort_ms / std::max(measurement.milliseconds, 1e-3);
      measurement.step_milliseconds =
          session.profile(static_cast<int>(std::clamp(runs, kMinSamples, kMaxProfileRuns)));
    }
    // A scatter in place has left its traces.
    const Package& package = session.package();
    const bool is_spent =
        !package.states.empty() || (package.steps.size() == 1 && !package.inputs.empty() &&
                                    package.inputs[0].view.buffer == package.outputs[0].view.buffer);
    if (is_spent) session.reset();
    outputs = is_spent ? session.rehearse(trial.inputs) : session.outputs();
    measurement.detail = find_fault(session, trial, outputs);
  }
  if (!measurement.detail.empty()) {
    measurement.outcome = Outcome::Wrong;
    measurement.milliseconds = 0;
  }
  if (trial.return_outputs) measurement.outputs = std::move(outputs);
  return measurement;
}

BenchResult run_bench(Session& session, const TensorMap& inputs, const BenchPlan& plan) {
  constexpr int kMinRuns = 5, kMaxRuns = 100'000, kMaxExtraRuns = 200;
  for (int run = 0; run < plan.warmup_runs; ++run) session.rehearse(inputs);
  BenchResult result{.threads = session.threads()};
  const Stopwatch total;
  const auto wants_more = [&](int64_t done) {
    if (plan.runs > 0) return done < plan.runs;
    return done < kMinRuns || (done < kMaxRuns && total.milliseconds() < plan.seconds * 1000);
  };
  while (wants_more(std::ssize(result.milliseconds)))
    result.milliseconds.push_back(time_call([&] { session.rehearse(inputs); }));

  const int extra_runs = std::clamp(static_cast<int>(result.milliseconds.size() / 4), 1, kMaxExtraRuns);
  std::vector<double> resident(extra_runs);
  for (double& sample : resident) sample = time_call([&] { session.rehearse(); });
  result.resident_milliseconds = median(resident);
  if (plan.profile) result.step_milliseconds = session.profile(std::max(extra_runs, 3));
  return result;
}

}  // namespace tilewright
