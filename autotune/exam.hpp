// The inputs, expected outputs and tolerances by which candidates are judged.
#pragma once

#include "ir/workload.hpp"
#include "rpc/trial.hpp"
#include "schedules/target.hpp"

namespace tilewright {

/// Runs the reference on seeded inputs.
Trial exam_for_kernel(const Workload& workload, const Target& target);

/// Runs the reference on `inputs`, or on seeded ones if there are none.
Trial exam_for_model(const Graph& graph, Precision precision, const TensorMap& inputs);

}  // namespace tilewright
