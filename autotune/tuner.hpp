// Tunes a model within a time budget, and records what it finds.
#pragma once

#include <span>

#include "accuracy/checker.hpp"
#include "autotune/trials.hpp"
#include "autotune/tune_result.hpp"
#include "relay_lite/pipeline.hpp"

namespace tilewright {

struct TunerOptions {
  /// For everything, the compilations and checks of the whole model included.
  double budget_seconds = 300;
  TrialOptions trials;
  /// Serve where the database has nothing, as they do in a compilation.
  std::vector<Record> shipped;
  /// For the check of the whole model. Empty for seeded ones.
  TensorMap inputs;
  Reporter reporter;
  /// Only this one of `parts` shares of the kernels is tuned.
  int part = 0, parts = 1;
  /// Runs the checker on the pool's device, which has the last word on the model. Without it only the outputs
  /// count.
  std::function<CheckReport(Checker&, const Package&)> check;
};

/// The driver would not take the model as it compiles before tuning.
class ModelRefused : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The pool's device must be the one that the targets describe.
TuneResult tune_model(const Graph& graph, std::span<const Target> targets, const DevicePool& pool,
                      RecordDatabase& database, const TunerOptions& options);

}  // namespace tilewright
