// Finds the layers that must stay in fp32 for a model in half to keep within a tolerance.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "rpc/runner.hpp"

namespace tilewright {

using LayerNames = std::set<std::string>;

struct MixedPrecision {
  LayerNames fp32_layers;
  /// The largest error of any output on any sample.
  double error = 0;
};

/// `build` compiles the graph in half but for the given layers. The result is always one that was run on
/// every sample, kept within `tolerance` and passed the checker. It is minimal unless that would take more
/// than a few dozen builds. If even fp32 cannot keep the tolerance, that is an InputError.
MixedPrecision choose_precision(const Graph& graph, const std::vector<TensorMap>& samples, double tolerance,
                                const std::function<Package(const LayerNames&)>& build, Runner& runner,
                                const SessionOptions& options);

}  // namespace tilewright
