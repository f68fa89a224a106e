// From a Graph to a Package.
#pragma once

#include <span>

#include "core/progress.hpp"
#include "ir/workload.hpp"
#include "runtime/package.hpp"
#include "targets/selection.hpp"

namespace tilewright {

/// Runs the passes of the targets' opt level, and generates each kernel on the first target that can take it.
/// `choices` is asked from opt level 2 on, and may be null.
Package build_package(const Graph& graph, std::span<const Target> targets, ChoiceSource* choices = nullptr,
                      const Reporter& reporter = {});

/// A package of one kernel step, whose inputs and output keep the workload's layouts and its graph's names.
/// A choice that cannot run on the target is an InputError.
Package build_workload(const Workload& workload, const Target& target, const Choice& choice);

/// The workload that a kernel step was generated from.
Workload workload_of(const Step& step);

}  // namespace tilewright
