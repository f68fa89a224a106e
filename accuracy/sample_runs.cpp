#include "accuracy/sample_runs.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/metrics.hpp"
#include "relay_lite/pipeline.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

void refuse_nan(const TensorMap& sample, size_t index) {
  for (const auto& [name, tensor] : sample) {
    if (!is_float(tensor.dtype()) || is_finite(tensor)) continue;
    const std::vector<double> values = tensor.to_doubles();
    if (const auto found = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
        found != values.end())
      throw InputError("sample {} has NaN in \"{}\" at {}: give real inputs with --sample", index + 1, name,
                       describe_position(tensor.shape(), found - values.begin()));
  }
}

void add_error(const Tensor& actual, const Tensor& expected, SampleError& error) {
  double largest = 1, noise = 1;
  if (actual.type() == expected.type()) {
    const std::vector<double> found = actual.to_doubles(), wanted = expected.to_doubles();
    double wrong = 0, whole = 0;
    for (size_t index = 0; index < found.size(); ++index) {
      if (!std::isfinite(wanted[index])) continue;
      const double difference = found[index] - wanted[index];
      wrong += is_float(actual.dtype()) ? difference * difference : difference != 0;
      whole += is_float(actual.dtype()) ? wanted[index] * wanted[index] : 1;
    }
    noise = wrong == 0 ? 0 : std::isfinite(wrong / whole) ? wrong / whole : 1;
    largest = is_float(actual.dtype()) ? compare(actual, expected).error : noise;
  }
  error.largest = std::max(error.largest, largest);
  error.noise += noise;
}

}  // namespace

SampleRuns::SampleRuns(const Graph& graph, const std::map<int, quantize::Candidate>& layers,
                       const std::vector<TensorMap>& samples)
    : samples_(samples) {
  for (size_t index = 0; index < samples.size(); ++index) refuse_nan(samples[index], index);
  Graph watched = graph;
  std::map<std::string, std::string> layer_of;
  for (const auto& [index, layer] : layers) {
    if (!layer.has_activations) continue;
    const std::string name = fmt::format("input of node {}", index);
    layer_of[name] = layer.name;
    watched.add_output(name, graph.nodes()[index].inputs[0]);
  }
  Session session = compile(std::move(watched));
  for (const TensorMap& sample : samples) {
    try {
      session.reset();
      expected_.push_back(session.run(sample));
    } catch (const InputError& error) {
      throw InputError("sample {} does not fit the model: {}; each --sample must hold the inputs of one run",
                       expected_.size() + 1, error.what());
    }
    for (const auto& [name, layer] : layer_of) {
      const Tensor seen = expected_.back().extract(name).mapped().cast(DType::Float32);
      if (!is_finite(seen))
        throw InputError(
            "on sample {}, the layer \"{}\" gets NaN or infinity: give typical inputs with --sample",
            expected_.size(), layer);
      quantize::Interval& range = ranges[layer];
      for (const float value : seen.values<float>())
        range = {std::min(range.low, value), std::max(range.high, value)};
    }
    for (const auto& [name, tensor] : expected_.back()) {
      if (tensor.size() > 0 && finite_share(tensor) == 0)
        throw InputError(
            "on sample {}, nothing in the output \"{}\" is finite: give typical inputs with --sample",
            expected_.size(), name);
    }
  }
}

Session SampleRuns::compile(Graph graph) {
  graph.other_entries.clear();
  // These packages run a few times only, and Winograd takes longest to generate.
  return Session(build_package(graph, resolve_targets("cpu", {.opt_level = 2})));
}

SampleError SampleRuns::error_of(Session& session, const TensorMap& more, std::optional<size_t> only) const {
  SampleError error;
  for (size_t index = only.value_or(0); index < (only ? *only + 1 : samples_.size()); ++index) {
    TensorMap inputs = samples_[index];
    inputs.insert(more.begin(), more.end());
    const double before = error.largest;
    try {
      session.reset();
      for (const auto& [name, tensor] : session.run(inputs))
        add_error(tensor, expected_[index].at(name), error);
    } catch (const InputError&) {
      // The model in floats took this sample, so rounding has pushed an index out of range.
      error.largest = HUGE_VAL;
      error.noise += 1;
    }
    if (error.largest > before) error.worst_sample = index;
  }
  return error;
}

}  // namespace tilewright
