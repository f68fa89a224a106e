#include "accuracy/generation.hpp"

#include <algorithm>
#include <utility>

#include "accuracy/kernel_checker.hpp"
#include "ops/interpreter.hpp"
#include "ops/live_sizes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright {
namespace {

int64_t usual_runs(const Graph& graph) {
  constexpr int64_t kMostRuns = 256, kMostWork = 500'000'000;
  int64_t work = 1;
  bool grows = false;
  for (const Graph* entry : entries_of(graph)) {
    for (const State& state : entry->states) grows = grows || !input_type(*entry, state.input).live.empty();
    for (const Value& value : entry->values()) {
      if (value.type.is_bounded()) work += element_count(value.type.largest().shape);
    }
  }
  return grows ? std::min(kMostRuns, kMostWork / work) : 0;
}

/// Of the entry points with state, the one that takes least, as `decode` does beside `prefill`.
size_t stepping_entry(const Graph& graph) {
  std::vector<int64_t> sizes;
  for (const Graph* entry : entries_of(graph)) {
    int64_t& size =
        sizes.emplace_back(entry->states.empty() || entry->returned_outputs().empty() ? INT32_MAX : 0);
    for (const Port& port : entry->given_inputs())
      size += element_count(entry->type(port.value).largest().shape);
  }
  return std::ranges::min_element(sizes) - sizes.begin();
}

/// With the reference's own results for what follows from the weights alone, such as their Dequantize.
Graph settled(const Graph& graph) {
  passes::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    std::vector<Tensor> operands;
    for (const ValueId input : rewriter.mapped(node.inputs)) {
      if (const std::optional<Tensor>& constant = rewriter.result.value(input).constant)
        operands.push_back(*constant);
    }
    if (is_any_of<ops::Dequantize, ops::Transpose, ops::Cast>(node.op) &&
        operands.size() == node.inputs.size()) {
      rewriter.replace(node.outputs[0], rewriter.result.add_constant(evaluate(node.op, operands)[0]));
    } else {
      rewriter.copy(node);
    }
  }
  Graph result = rewriter.finish();
  result.origin = graph.origin;
  result.states = graph.states;
  for (const Graph& entry : graph.other_entries) result.other_entries.push_back(settled(entry));
  return result;
}

/// The rules cost a run of the reference, so those of an earlier run serve until an output breaks them.
class RunJudge {
 public:
  RunJudge(const Graph& graph, Precision precision) : graph_(graph), precision_(precision) {}

  /// Empty if all is right.
  std::string problem_in(const CheckedRun& run, const TensorMap& found) {
    std::vector<OutputRule>& rules = rules_[run.entry];
    if (!rules.empty() && first_problem(run, found, rules).empty()) return {};
    const Graph& graph = *entries_of(graph_)[run.entry];
    const std::vector<OutputRule> earlier = std::exchange(rules, rules_of(graph, run, precision_));
    // What earlier runs rounded is still in the states.
    for (size_t index = 0; index < earlier.size(); ++index)
      rules[index].tolerance.relative =
          std::max(rules[index].tolerance.relative, earlier[index].tolerance.relative);
    return first_problem(run, found, rules);
  }

  double worst_error = 0;

 private:
  std::string first_problem(const CheckedRun& run, const TensorMap& found,
                            const std::vector<OutputRule>& rules) {
    const std::vector<Port>& outputs = entries_of(graph_)[run.entry]->outputs();
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (rules[index].hangs_on_a_choice) continue;
      const std::string& name = outputs[index].name;
      const Comparison comparison = compare(found.at(name), run.all.outputs.at(name), rules[index].tolerance);
      if (!comparison.passed())
        return fmt::format("output \"{}\": {} ({})", name, comparison.problem, run.occasion);
      worst_error = std::max(worst_error, comparison.error);
    }
    return {};
  }

  const Graph& graph_;
  Precision precision_;
  std::map<size_t, std::vector<OutputRule>> rules_;
};

/// The run before the last may have left a state that was not yet wrong enough to show.
void find_wrong_kernel(const Graph& graph, const std::vector<CheckedRun>& runs, KernelChecker& kernels) {
  for (size_t index = 0; index < runs.size(); ++index) {
    const CheckedRun& run = runs[index];
    if (index + 2 < runs.size()) {
      kernels.shadow().run(run.given, entries_of(graph)[run.entry]->origin.entry);
    } else {
      kernels.walk(run.entry_name(graph), run.given, run.occasion);
    }
  }
}

}  // namespace

void follow_generation(const Graph& graph, const Generation& generation, const Package& package,
                       Precision precision, Runner& runner, SessionOptions options, CheckReport& report) {
  const int64_t count = generation.runs > 0 ? generation.runs : usual_runs(graph);
  if (generation.runs == 0 && count <= kStateSteps) return;
  const size_t later_entry = stepping_entry(graph);
  const Graph quick = settled(graph);
  RunSeries series;
  RunJudge judge(graph, precision);
  runner.reset();
  while (std::ssize(series.runs) < count) {
    options.reporter.progress("following the state", std::ssize(series.runs), count);
    try {
      series.runs.empty() ? series.add(quick, generation.entry, generation.inputs)
                          : series.add_seeded(quick, later_entry, generation.seed, Reach::Least);
    } catch (const InputError& error) {
      if (generation.runs == 0) break;
      throw InputError("the model takes only {} of the {} steps: {}", series.runs.size(), count,
                       error.what());
    }
    CheckedRun& run = series.runs.back();
    runner.use_entry(run.entry_name(graph));
    std::string problem;
    try {
      problem = judge.problem_in(run, run_with_states(*entries_of(graph)[run.entry], run.given, runner));
    } catch (const InputError& error) {
      problem = fmt::format("the run failed: {} ({})", error.what(), run.occasion);
    }
    run.all = {};
    if (problem.empty()) continue;
    options.guarded = true;
    runner.load(package, options);
    KernelChecker kernels(package, precision, runner, options.reporter, report);
    find_wrong_kernel(graph, series.runs, kernels);
    report.problems.push_back(problem);
    if (!report.wrong_kernel)
      report.notes.emplace_back(
          "each kernel is right in the last two runs, so errors add up in the state, or it is kept wrongly");
    return;
  }
  options.reporter.progress("following the state", count, count);
  report.runs.push_back(
      fmt::format("{} runs in a row, with errors of at most {:.2g}", series.runs.size(), judge.worst_error));
}

}  // namespace tilewright
