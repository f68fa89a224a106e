#include "accuracy/quantization.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "accuracy/sample_runs.hpp"
#include "core/error.hpp"

namespace tilewright {
namespace {

using Names = std::set<std::string>;
using quantize::Quantizer;

constexpr std::array kModeNames = {"int8", "w8", "w4", "w4a8"};
/// Each takes a run of every sample.
constexpr size_t kMostReleases = 24;

/// Tries choices of layers with no compilation of their own.
class Switchboard {
 public:
  Switchboard(Quantizer& quantizer, const Graph& graph, const SampleRuns& runs,
              const std::map<std::string, int64_t>& bytes, size_t sample, const Reporter& reporter)
      : runs_(runs), session_(SampleRuns::compile(quantizer.with_switches(graph))) {
    Names all;
    for (const auto& [name, size] : bytes) all.insert(ranked_.emplace_back(name));
    std::map<std::string, double> harm;
    for (const std::string& name : ranked_) {
      reporter.progress("measuring layers", std::ssize(harm), std::ssize(ranked_));
      all.erase(name);
      const SampleError alone = runs.error_of(session_, switches(all), sample);
      all.insert(name);
      harm[name] = alone.noise / static_cast<double>(bytes.at(name));
      least_error = std::min(least_error, alone.largest);
    }
    reporter.progress("measuring layers", std::ssize(ranked_), std::ssize(ranked_));
    std::ranges::stable_sort(ranked_, std::greater{}, [&](const std::string& name) { return harm[name]; });
  }

  /// The layers to keep: those that do most harm for their size, less any that are then not needed.
  Names choose(double tolerance) {
    const auto passes = [&](const Names& kept) {
      return runs_.error_of(session_, switches(kept)).largest <= tolerance;
    };
    size_t failing = 0, passing = ranked_.size();
    while (passing - failing > 1) {
      const size_t count = (failing + passing) / 2;
      (passes({ranked_.begin(), ranked_.begin() + static_cast<int64_t>(count)}) ? passing : failing) = count;
    }
    Names kept(ranked_.begin(), ranked_.begin() + static_cast<int64_t>(passing));
    for (size_t tried = 1; tried < passing && tried <= kMostReleases; ++tried) {
      const std::string& name = ranked_[passing - 1 - tried];
      kept.erase(name);
      if (!passes(kept)) kept.insert(name);
    }
    return kept;
  }

  /// With any one layer quantised.
  double least_error = HUGE_VAL;

 private:
  TensorMap switches(const Names& kept) const {
    TensorMap inputs;
    for (const std::string& name : ranked_)
      inputs[Quantizer::switch_name(name)] = Tensor::filled({DType::Bool, {}}, kept.contains(name) ? 0 : 1);
    return inputs;
  }

  const SampleRuns& runs_;
  Session session_;
  std::vector<std::string> ranked_;
};

}  // namespace

QuantizedModel quantize_model(const Graph& graph, quantize::Mode mode, const std::vector<TensorMap>& samples,
                              double tolerance, const Reporter& reporter) {
  const char* const flag = kModeNames.at(static_cast<size_t>(mode));
  if (mode == quantize::Mode::Int8 && samples.empty())
    throw InputError(
        "--quantize int8 needs typical inputs to calibrate on: give --sample or --input, or quantise the "
        "weights alone with w8");
  const Graph floats = quantize::prepared(graph);
  const std::map<int, quantize::Candidate> layers = quantize::candidates_of(floats, mode);
  std::map<std::string, int64_t> bytes;
  for (const auto& [index, layer] : layers) bytes[layer.name] += layer.weight_bytes;
  if (bytes.empty())
    throw InputError(
        "--quantize {} finds no convolution, product or table with weights in floats: if the model is "
        "quantised already, leave it out",
        flag);

  const std::optional<SampleRuns> runs =
      samples.empty() ? std::nullopt : std::optional(SampleRuns(floats, layers, samples));
  Quantizer quantizer(mode, runs ? runs->ranges : decltype(runs->ranges)());
  QuantizationReport report{
      .mode = flag, .tolerance = tolerance, .bytes_before = quantize::constant_bytes(floats)};
  std::optional<Switchboard> board;
  Names kept;
  // The switches leave out that other readers share a tensor's bytes, so a choice may need more of a margin.
  for (double margin = 1;; margin *= 0.7) {
    Graph candidate = quantizer.quantized(floats, kept);
    SampleError error;
    if (runs) {
      Session session = SampleRuns::compile(candidate);
      error = runs->error_of(session);
      report.error = error.largest;
    }
    if (error.largest <= tolerance) {
      report.bytes_after = quantize::constant_bytes(candidate);
      report.quantized_layers = std::ssize(bytes) - std::ssize(kept);
      report.kept_layers.assign(kept.begin(), kept.end());
      return {std::move(candidate), report};
    }
    if (!board) board.emplace(quantizer, floats, runs.value(), bytes, error.worst_sample, reporter);
    kept = board->choose(margin * tolerance);
    if (kept.size() == bytes.size() || margin < 0.1) {
      throw InputError(
          "--quantize {} cannot keep within a tolerance of {:.2g}: the most harmless layer alone causes an "
          "error of {:.2g}. Raise --tolerance{}",
          flag, tolerance, board->least_error, mode == quantize::Mode::W8 ? "" : ", or try w8");
    }
  }
}

}  // namespace tilewright
