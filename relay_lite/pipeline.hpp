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
/// It runs at the workload's first sample, or at what Session::set_sizes gives. A choice that cannot run on
/// the target is an InputError.
Package build_workload(const Workload& workload, const Target& target, const Choice& choice);

/// The workload that a kernel step was generated from.
Workload workload_of(const Step& step);

/// What a kernel reads of a tensor that is written in this layout: it is rounded to the storage, and an axis
/// with a stride of 0 holds one element.
Tensor as_stored(const Tensor& tensor, const Layout& layout);

}  // namespace tilewright
