#include "accuracy/precision.hpp"

#include <algorithm>
#include <deque>

#include "accuracy/checker.hpp"

namespace tilewright {
namespace {

/// Each takes a compilation and a run.
constexpr int kMaxAttempts = 40;

/// The layers of one kernel, which change precision together.
using Group = std::vector<std::string>;

class Search {
 public:
  Search(const Graph& graph, const std::vector<TensorMap>& samples, double tolerance,
         const std::function<Package(const LayerNames&)>& build, Runner& runner,
         const SessionOptions& options)
      : graph_(graph), tolerance_(tolerance), build_(build), runner_(runner), options_(options) {
    checkers_.reserve(samples.size());
    for (const TensorMap& sample : samples) checkers_.emplace_back(graph, sample);
  }

  MixedPrecision run() {
    const Package half = build_({});
    if (accept(half, {})) return best_;
    // Most often a few kernels overflow, and the checker can name them. Otherwise every kernel is a suspect.
    const CheckReport report = checkers_[failed_sample_].check(half, Precision::Fp16, runner_, options_);
    std::vector<Group> suspects;
    for (const KernelReport& kernel : report.kernels) {
      if (!kernel.comparison.passed()) suspects.push_back(group_of(half.steps[kernel.step]));
    }
    if (suspects.empty() || !attempt(with({}, suspects))) {
      suspects.clear();
      for (const Step& step : half.steps) {
        if (!step.layers.empty()) suspects.push_back(group_of(step));
      }
      if (!attempt(with({}, suspects)))
        throw InputError("not even fp32 keeps within a tolerance of {} on the samples: {}", tolerance_,
                         problem_);
    }
    release(suspects);
    return best_;
  }

 private:
  static Group group_of(const Step& step) {
    Group group;
    for (const Layer& layer : step.layers) group.push_back(layer.name);
    return group;
  }

  static LayerNames with(LayerNames names, std::span<const Group> groups) {
    for (const Group& group : groups) names.insert(group.begin(), group.end());
    return names;
  }

  /// Gives runs of kernels back to half, the longest first, and halves each run that breaks the tolerance.
  void release(std::span<const Group> suspects) {
    std::deque<std::span<const Group>> runs;
    const auto split = [&](std::span<const Group> run) {
      if (run.size() > 1) runs.insert(runs.end(), {run.first(run.size() / 2), run.subspan(run.size() / 2)});
    };
    for (split(suspects); !runs.empty() && attempts_ < kMaxAttempts; runs.pop_front()) {
      LayerNames fewer = best_.fp32_layers;
      for (const std::string& name : with({}, runs.front())) fewer.erase(name);
      if (fewer != best_.fp32_layers && !attempt(fewer)) split(runs.front());
    }
    if (!runs.empty())
      options_.reporter.note("the search for a precision stopped early: fewer fp32 layers may do");
  }

  bool attempt(const LayerNames& fp32_layers) {
    options_.reporter.progress("choosing precisions", attempts_++, kMaxAttempts);
    return accept(build_(fp32_layers), fp32_layers);
  }

  bool accept(const Package& package, const LayerNames& fp32_layers) {
    runner_.load(package, options_);
    double error = 0;
    for (failed_sample_ = 0; failed_sample_ < checkers_.size(); ++failed_sample_) {
      Checker& checker = checkers_[failed_sample_];
      TensorMap outputs;
      try {
        outputs = runner_.run(checker.inputs());
      } catch (const InputError& refusal) {
        // The reference took this sample, so rounding has pushed an index out of range.
        problem_ = refusal.what();
        return false;
      }
      for (size_t index = 0; index < graph_.outputs().size(); ++index) {
        const std::string& name = graph_.outputs()[index].name;
        const Tolerance allowed{tolerance_, 0, checker.rules_for(Precision::Fp32)[index].tolerance.absolute};
        const Comparison comparison = compare(outputs.at(name), checker.reference().at(name), allowed);
        problem_ = fmt::format("output \"{}\": {}", name, comparison.problem);
        if (!comparison.passed()) return false;
        error = std::max(error, comparison.error);
      }
    }
    best_ = {fp32_layers, error};
    return true;
  }

  const Graph& graph_;
  double tolerance_;
  const std::function<Package(const LayerNames&)>& build_;
  Runner& runner_;
  const SessionOptions& options_;
  std::vector<Checker> checkers_;

  MixedPrecision best_;
  int attempts_ = 0;
  /// Of the last attempt that was not accepted.
  size_t failed_sample_ = 0;
  std::string problem_;
};

}  // namespace

MixedPrecision choose_precision(const Graph& graph, const std::vector<TensorMap>& samples, double tolerance,
                                const std::function<Package(const LayerNames&)>& build, Runner& runner,
                                const SessionOptions& options) {
  if (samples.empty())
    throw InputError("--precision auto needs typical inputs to judge by: give --input or --sample");
  MixedPrecision result = Search(graph, samples, tolerance, build, runner, options).run();
  options.reporter.progress("choosing precisions", kMaxAttempts, kMaxAttempts);
  return result;
}

}  // namespace tilewright
