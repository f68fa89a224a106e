// Follows a model with state over many runs, as in generating a text. It keeps only the last run's tensors.
#pragma once

#include "accuracy/check_report.hpp"
#include "accuracy/run_series.hpp"
#include "rpc/runner.hpp"

namespace tilewright {

struct Generation {
  /// The first run. The others have seeded inputs, as small as their ranges allow.
  size_t entry = 0;
  TensorMap inputs;
  /// 0 for as many as are quick, up to 256, if a state grows, and else for none.
  int64_t runs = 0;
  uint64_t seed = 0;
};

/// Compares each run's outputs and states with the reference's, and at the first that is wrong tries the
/// kernels one by one. The runner must have the package loaded with these options. More runs than the states
/// can hold are an InputError.
void follow_generation(const Graph& graph, const Generation& generation, const Package& package,
                       Precision precision, Runner& runner, SessionOptions options, CheckReport& report);

}  // namespace tilewright
