// Tunes a model within a time budget, and records what it finds.
#pragma once

#include <span>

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
  /// Makes a candidate's package. Tests plant faults through it.
  Trials::Generator generate = build_workload;
  Reporter reporter;
  /// Only this one of `parts` shares of the kernels is tuned.
  int part = 0, parts = 1;
};

/// The driver would not take the model as it compiles before tuning.
class ModelRefused : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The rig's device must be the one that the targets describe.
TuneResult tune_model(const Graph& graph, std::span<const Target> targets, const Rig& rig,
                      RecordDatabase& database, const TunerOptions& options);

}  // namespace tilewright
