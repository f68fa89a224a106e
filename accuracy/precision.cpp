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
    std::vector<Group> everything;
    for (const Step& step : half.steps) {
      if (step.computes() && !step.layers.empty() && step.variant == 0) everything.push_back(group_of(step));
    }
    if (accept(half, {}) && passes_check(half)) return best_;
    // Most often a few kernels overflow, and the checker can name them. Otherwise every kernel is a suspect.
    if (required_.empty()) passes_check(half);
    if (!required_.empty() && attempt(required_) && passes_check(build_(required_))) return best_;
    const LayerNames all = with({}, everything);
    if (!attempt(all))
      throw InputError("not even fp32 keeps within a tolerance of {} on the samples: {}", tolerance_,
                       problem_);
    release(everything);
    // The search looks only at the outputs, and a kernel can be wrong without its showing there.
    for (; !accepted_.empty(); accepted_.pop_back()) {
      best_ = accepted_.back();
      if (passes_check(build_(best_.fp32_layers))) return best_;
      LayerNames mended = best_.fp32_layers;
      mended.insert(required_.begin(), required_.end());
      if (mended != best_.fp32_layers && accept(build_(mended), mended) && passes_check(build_(mended)))
        return best_;
    }
    throw InputError("not even in fp32 does the model pass its check on the samples: {}", problem_);
  }

 private:
  /// The whole of `check`, on every sample. The layers of each wrong kernel must be in fp32 from then on.
  bool passes_check(const Package& package) {
    return std::ranges::all_of(checkers_, [&](Checker& checker) {
      const CheckReport report = checker.check(package, Precision::Fp16, runner_, options_);
      for (const KernelReport& kernel : report.kernels) {
        const Group group = group_of(package.steps[kernel.step]);
        if (!kernel.comparison.passed()) required_.insert(group.begin(), group.end());
      }
      if (!report.passed()) problem_ = report.problems.front();
      return report.passed();
    });
  }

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
      for (const std::string& name : with({}, runs.front())) {
        if (!required_.contains(name)) fewer.erase(name);
      }
      if (fewer != best_.fp32_layers && !attempt(fewer)) split(runs.front());
    }
    if (!runs.empty())
      options_.reporter.note("the search for a precision stopped early: fewer fp32 layers may do");
  }

  bool attempt(const LayerNames& fp32_layers) {
    options_.reporter.progress("choosing precisions", attempts_++, kMaxAttempts);
    if (!accept(build_(fp32_layers), fp32_layers)) return false;
    accepted_.push_back(best_);
    return true;
  }

  bool accept(const Package& package, const LayerNames& fp32_layers) {
    runner_.load(package, options_);
    double error = 0;
    for (Checker& checker : checkers_) {
      TensorMap outputs;
      try {
        runner_.reset();
        outputs = runner_.run(checker.inputs());
      } catch (const InputError& refusal) {
        // The reference took this sample, so rounding has pushed an index out of range.
        problem_ = refusal.what();
        return false;
      }
      for (size_t index = 0; index < graph_.outputs().size(); ++index) {
        const std::string& name = graph_.outputs()[index].name;
        if (!outputs.contains(name)) continue;
        const Tolerance allowed{tolerance_, 0, checker.rules_for(Precision::Fp32)[index].tolerance.absolute};
        Comparison comparison = compare(outputs.at(name), checker.reference().at(name), allowed);
        const OutputRule& rule = checker.rules_for(Precision::Fp16)[index];
        if (comparison.passed() && !rule.hangs_on_a_choice)
          comparison = compare(outputs.at(name), checker.reference().at(name), rule.tolerance);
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
  /// Every choice whose outputs were good enough, in the order of trying.
  std::vector<MixedPrecision> accepted_;
  LayerNames required_;
  /// Of the last attempt that was not accepted.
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
