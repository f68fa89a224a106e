// The inputs, expected outputs and tolerances by which candidates are judged.
#pragma once

#include "accuracy/checker.hpp"
#include "ir/workload.hpp"
#include "rpc/trial.hpp"
#include "schedules/target.hpp"

namespace tilewright {

/// Runs the reference on seeded inputs.
Trial trial_for_kernel(const Workload& workload, const Target& target);

/// The part of the graph's check that looks at its outputs.
Trial trial_for_model(const Graph& graph, Precision precision, Checker& checker);

/// For timing alone: each entry point at the ends of its ranges and between them, but for what a seeded
/// Checker tries.
std::vector<Trial> trials_at_other_sizes(const Graph& graph);
/// The geometric mean, and each step's mean share of it, so that a small size counts as much as a large one.
Measurement weigh_alike(std::span<const Measurement> measurements);

}  // namespace tilewright
