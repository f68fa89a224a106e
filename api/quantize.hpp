// CompileOptions::quantize, which changes the graph before anything is compiled, checked or tuned.
#pragma once

#include "accuracy/quantization.hpp"
#include "api/tilewright.hpp"

namespace tilewright {

/// The graph as the options want it, which without `quantize` is the graph itself. A note says what was done.
QuantizedModel quantize_for(const Graph& graph, const CompileOptions& options);

/// With kUsualTolerance resolved.
double tolerance_of(const CompileOptions& options);

/// One sentence, with the error, the size and the layers that were kept.
std::string to_string(const QuantizationReport& report);

/// "int8", "w8", "w4" or "w4a8". Any other is an InputError.
QuantizeChoice parse_quantize(std::string_view name);

}  // namespace tilewright
