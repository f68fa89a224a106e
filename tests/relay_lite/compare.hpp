// Runs packages against the reference.
#pragma once

#include "relay_lite/pipeline.hpp"
#include "targets/target_string.hpp"

namespace tilewright::testing {

/// Whether `scripts/test --full` is running.
bool is_full_run();

Package compile_for(const Graph& graph, const std::string& target, const TargetOptions& options = {});

/// Runs the package with its memory planned, and again poisoned between guard zones. Each output must be
/// within `tolerance` of the largest expected value, with NaN and infinity in the same places and integers
/// exact.
void expect_outputs(const Package& package, const TensorMap& inputs, const TensorMap& expected,
                    double tolerance = 1e-4);

}  // namespace tilewright::testing
