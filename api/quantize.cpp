#include "api/quantize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tilewright {

QuantizedModel quantize_for(const Graph& graph, const CompileOptions& options) {
  if (options.quantize == QuantizeChoice::None) return {graph};
  const auto mode = static_cast<quantize::Mode>(static_cast<int>(options.quantize) - 1);
  static_assert(static_cast<int>(QuantizeChoice::W4A8) - 1 == static_cast<int>(quantize::Mode::W4A8));
  QuantizedModel model =
      quantize_model(graph, mode, options.samples, tolerance_of(options), options.reporter);
  options.reporter.note(to_string(model.report.value()));
  return model;
}

double tolerance_of(const CompileOptions& options) {
  if (options.tolerance != kUsualTolerance) return options.tolerance;
  return options.quantize == QuantizeChoice::None ? 0.01 : options.quantize >= QuantizeChoice::W4 ? 0.5 : 0.1;
}

std::string to_string(const QuantizationReport& report) {
  const std::string size = fmt::format("{} takes the weights from {:.3g} to {:.3g} MB", report.mode,
                                       report.bytes_before / 1e6, report.bytes_after / 1e6);
  if (!report.error) return size + "; its error is unknown, as there is no --sample";
  return fmt::format("{}; the error against the float model on the samples is {:.2g}, within {:.2g}, with {}",
                     size, *report.error, report.tolerance,
                     report.kept_layers.empty() ? "no layer kept in floats"
                                                : fmt::format("these layers kept in floats: {}",
                                                              fmt::join(report.kept_layers, ", ")));
}

QuantizeChoice parse_quantize(std::string_view name) {
  if (name == "int8") return QuantizeChoice::Int8;
  if (name == "w8") return QuantizeChoice::W8;
  if (name == "w4") return QuantizeChoice::W4;
  if (name == "w4a8") return QuantizeChoice::W4A8;
  throw InputError("quantize: expected int8, w8, w4 or w4a8, got \"{}\"", name);
}

}  // namespace tilewright
