// Checking and timing one package. These run wherever the device is.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "core/metrics.hpp"
#include "runtime/session.hpp"

namespace tilewright {

struct Trial {
  TensorMap inputs;
  /// Outputs that are left out are not compared.
  TensorMap expected;
  /// By output; the default rule for those left out.
  std::map<std::string, Tolerance> tolerances;
  /// A package that is slower than this is timed only twice.
  double cutoff_ms = std::numeric_limits<double>::max();
  /// About how long to go on timing. There are at least 3 samples, and at most 2000.
  double effort_ms = 5;
  /// For a package of one step: see Session::time_step.
  int64_t evict_bytes = 0;
  bool return_outputs = false;
  /// Also times each step.
  bool profile = false;
  /// For building, and again for checking and timing. Waiting for the device or a core does not count.
  double timeout_seconds = 20;
  /// Empty for the default.
  std::string entry;
};

enum class Outcome {
  Ok,
  /// An output differs from the expected one, or a kernel wrote outside its buffers.
  Wrong,
  /// The driver would not build it, or it breaks a limit.
  Refused,
  /// It killed its worker, made the driver fail, or twice took its agent down.
  Crashed,
  TimedOut,
  /// Measurer::cancel was called. It says nothing about the package.
  Cancelled,
};

struct Measurement {
  Outcome outcome = Outcome::Ok;
  /// The median. For a package of one step it is Session::time_step's; else the wall time of a whole run.
  double milliseconds = 0;
  /// What went wrong.
  std::string detail;
  TensorMap outputs;
  std::vector<double> step_milliseconds;
  /// The agent's URL; empty for this machine.
  std::string machine;
};

/// Runs on poisoned buffers if the session is guarded, compares, times, and compares once more, since a race
/// need not show at the first run. With no inputs, a package of one step is only timed, on what it holds.
Measurement run_trial(Session& session, const Trial& trial);

struct BenchPlan {
  int warmup_runs = 3;
  /// 0 for as many as fit in `seconds`, and at least 5.
  int runs = 0;
  double seconds = 2;
  /// Also times each step.
  bool profile = false;
};

struct BenchResult {
  /// Of each run, from inputs in host memory to outputs in host memory.
  std::vector<double> milliseconds;
  /// The median with the inputs already on the device, and the outputs left there.
  double resident_milliseconds = 0;
  /// The median of each step, if asked for.
  std::vector<double> step_milliseconds;
  int threads = 1;
};

/// Every run starts from the states as they are.
BenchResult run_bench(Session& session, const TensorMap& inputs, const BenchPlan& plan);

}  // namespace tilewright
