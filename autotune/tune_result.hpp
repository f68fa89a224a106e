// What a tuning run reports.
#pragma once

#include <string>
#include <vector>

#include "schedules/knobs.hpp"

namespace tilewright {

/// A trial that beat all before it for its kernel.
struct Improvement {
  /// The trial's number in the whole run, from 1.
  int64_t trial = 0;
  /// Since the search began.
  double seconds = 0;
  double milliseconds = 0;
};

struct TunedKernel {
  std::string description;
  /// How many of the model's kernels are this one.
  int uses = 0;
  /// One use, timed alone: with the earlier choice, and with the best that this run found.
  double before_ms = 0, after_ms = 0;
  /// Of the model's time, afterwards.
  double share = 0;
  int64_t trials = 0, rejected = 0;
  Choice choice;
  std::vector<Improvement> curve;
};

enum class TuneVerdict {
  /// Compilations now use the new choices.
  Improved,
  /// No candidate beat the earlier choices.
  Unchanged,
  /// The tuned model was slower as a whole, so the earlier choices stay.
  Slower,
  /// The tuned model failed its check, so the earlier choices stay.
  Wrong,
};

struct DeviceShare {
  std::string name;
  int64_t trials = 0;
};

struct TuneResult {
  TuneVerdict verdict = TuneVerdict::Unchanged;
  /// Why the model failed its check.
  std::string problem;
  /// Rejected trials were wrong, failed to build, crashed or hung.
  int64_t trials = 0, rejected = 0;
  /// The whole model before the run, and as it compiles now.
  double before_ms = 0, after_ms = 0;
  /// The whole model with this run's choices. It differs from `after_ms` only if they were dropped.
  double tuned_ms = 0;
  /// Compiling and checking the model, searching, and then the playoff with the last check.
  double setup_seconds = 0, search_seconds = 0, finish_seconds = 0;
  /// The heaviest first.
  std::vector<TunedKernel> kernels;
  std::vector<DeviceShare> devices;
};

/// Such as "improved".
std::string_view to_string(TuneVerdict verdict);

}  // namespace tilewright
