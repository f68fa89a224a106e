// Quantises a model, and keeps in floats the layers that a tolerance needs.
#pragma once

#include "core/progress.hpp"
#include "relay_lite/quantize/layers.hpp"
#include "runtime/package.hpp"

namespace tilewright {

struct QuantizedModel {
  Graph graph;
  std::optional<QuantizationReport> report;
};

/// All runs are on this machine's CPU. The result has been run on every sample, and is within the tolerance
/// there. If it is not at first, one further package, with a switch for each layer, measures what each does
/// to the outputs. Bad samples, Mode::Int8 with none, and a tolerance that leaves nothing to quantise are an
/// InputError.
QuantizedModel quantize_model(const Graph& graph, quantize::Mode mode, const std::vector<TensorMap>& samples,
                              double tolerance, const Reporter& reporter);

}  // namespace tilewright
