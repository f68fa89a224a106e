#include "accuracy/checker.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "accuracy/hidden_errors.hpp"
#include "accuracy/kernel_checker.hpp"

namespace tilewright {
namespace {

RunSeries series_from(const Graph& graph, TensorMap inputs, const std::string& entry) {
  const std::vector<const Graph*> entries = entries_of(graph);
  RunSeries series;
  series.add(graph, std::ranges::find(entries, &find_entry(graph, entry)) - entries.begin(),
             std::move(inputs));
  return series;
}

bool keeps_state(const Graph& graph) {
  return std::ranges::any_of(entries_of(graph), [](const Graph* entry) { return !entry->states.empty(); });
}

bool has_nothing_finite(const Tensor& tensor) { return finite_share(tensor) == 0; }

/// One output's values along every path that the checker takes.
struct Results {
  const Tensor &reference, &shadow, &guarded, &first_run, &second_run;
};

/// With every kernel right, the paths tell apart what is left to blame.
std::string explain(const Results& results, const Tolerance& tolerance) {
  const auto is_right = [&](const Tensor& tensor) {
    return compare(tensor, results.reference, tolerance).passed();
  };
  if (!is_right(results.shadow))
    return "each kernel is right, but the reference too differs when it runs the compiled graph: a graph "
           "pass or "
           "the storage precision is the cause";
  if (!is_right(results.guarded))
    return "each kernel is right alone, so either their errors add up, or one overwrites another's output";
  return "it is right when no buffers share memory, so a kernel reads what it should not, or two buffers "
         "that "
         "share memory are alive together";
}

/// `first_run` is that run's comparison with the reference, by every rule.
void judge_output(const Results& results, const Comparison& first_run, const OutputRule& rule,
                  OutputReport& output, CheckReport& report) {
  output.against_reference = first_run;
  for (const Tensor* found : {&results.second_run, &results.guarded}) {
    const Comparison comparison = compare(*found, results.reference, rule.tolerance);
    if (output.against_reference.passed() &&
        (!comparison.passed() || comparison.error > output.against_reference.error))
      output.against_reference = comparison;
  }
  if (results.reference.size() == 0)
    report.notes.push_back(
        fmt::format("output \"{}\" is empty on these inputs, so only its shape was compared", output.name));
  if (output.against_reference.passed() && has_nothing_finite(results.reference)) {
    output.against_reference.problem =
        "nothing in it is finite, on the reference too, so these inputs prove nothing";
    report.problems.push_back(
        fmt::format("output \"{}\": {}", output.name, output.against_reference.problem));
    return;
  }
  if (output.against_reference.passed()) return;
  const bool is_steady = compare(results.first_run, results.guarded).passed() &&
                         compare(results.second_run, results.guarded).passed();
  if (rule.hangs_on_a_choice && is_steady && !report.wrong_kernel) {
    report.notes.push_back(
        fmt::format("output \"{}\" was judged kernel by kernel only: it follows a threshold or a ranking of "
                    "coarse values, "
                    "which went another way than on the reference ({})",
                    output.name, std::exchange(output.against_reference.problem, {})));
    return;
  }
  report.problems.push_back(fmt::format("output \"{}\": {}", output.name, output.against_reference.problem));
  if (report.wrong_kernel) return;
  report.notes.push_back(explain(results, rule.tolerance));
}

}  // namespace

Checker::Checker(const Graph& graph, TensorMap inputs, TensorMap expected, const std::string& entry)
    : Checker(graph, series_from(graph, std::move(inputs), entry), std::move(expected)) {}

Checker Checker::seeded(const Graph& graph, uint64_t seed, TensorMap expected) {
  RunSeries series;
  try {
    series.add_seeded(graph, 0, seed, sizes_for(graph, Reach::Middling) ? Reach::Middling : Reach::Least);
  } catch (const NothingFinite& error) {
    throw InputError("{}, so give the model real ones with --input", error.what());
  } catch (const InputError& error) {
    throw InputError("the model does not take seeded inputs, so give it real ones with --input: {}",
                     error.what());
  }
  return {graph, std::move(series), std::move(expected)};
}

Checker::Checker(Graph graph, RunSeries first, TensorMap expected)
    : graph_(std::move(graph)), expected_(std::move(expected)), series_{std::move(first)} {
  std::string names;
  for (const Port& port : this->graph().outputs())
    names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", port.name);
  for (auto& [name, tensor] : expected_) {
    if (!reference().contains(name))
      throw InputError("the expected values have an array \"{}\"; the model's outputs are {}", name, names);
    // NumPy widens floats at the least excuse.
    const DType dtype = reference().at(name).dtype();
    if (is_float(tensor.dtype()) && is_float(dtype)) tensor = tensor.cast(dtype);
  }
}

void Checker::widen(uint64_t seed, std::initializer_list<Reach> reaches) {
  tries_all_variants_ = true;
  const std::vector<const Graph*> entries = entries_of(graph_);
  const bool has_state = keeps_state(graph_);
  try {
    for (int step = 1; has_state && step < kStateSteps; ++step)
      series_[0].add(graph_, first().entry, first().given);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
    // The inputs may suit only the first run, as a mask does.
  }
  std::set<std::pair<size_t, std::string>> tried = {{first().entry, has_state ? "?" : first().occasion}};
  for (const Reach reach : reaches) {
    RunSeries series;
    for (size_t step = 0; step < (has_state ? kStateSteps : 1) * entries.size(); ++step) {
      const size_t entry = step % entries.size();
      const bool is_settled =
          !has_state && std::ranges::none_of(entries[entry]->inputs(), [&](const Port& port) {
            return !entries[entry]->type(port.value).live.empty();
          });
      if (is_settled && std::ranges::count(tried, entry, &std::pair<size_t, std::string>::first) > 0)
        continue;
      try {
        series.add_seeded(graph_, entry, seed, reach);
      } catch (const InputError& error) {
        // A later step may well find a state full.
        if (step < entries.size())
          notes_.push_back(fmt::format("a run on seeded inputs was left out, because {}", error.what()));
      }
    }
    const auto is_new = [&](const CheckedRun& run) { return tried.emplace(run.entry, run.occasion).second; };
    if (std::ranges::count_if(series.runs, is_new) > 0) series_.push_back(std::move(series));
  }
}

void Checker::follow(int64_t runs, uint64_t seed) {
  const bool has_state = keeps_state(graph_);
  if (runs < 0) throw InputError("expected 1 or more steps, got {}", runs);
  if (runs > 0 && !has_state) throw InputError("steps are for a model with state, which --state declares");
  if (has_state) generation_ = {first().entry, first().given, runs, seed};
}

void Checker::run_all(Runner& runner, std::vector<Paths>& paths, TensorMap Paths::* path,
                      std::string& occasion) const {
  auto next = paths.begin();
  for (const RunSeries& series : series_) {
    runner.reset();
    for (const CheckedRun& run : series.runs) {
      const Graph& graph = *entries_of(graph_)[run.entry];
      occasion = run.occasion;
      runner.use_entry(run.entry_name(graph_));
      (*next++).*path = run_with_states(graph, run.given, runner);
    }
  }
}

void Checker::judge(const CheckedRun& run, const std::vector<OutputRule>& rules, const Paths& paths,
                    CheckReport& report) const {
  const Graph& graph = *entries_of(graph_)[run.entry];

  const size_t earlier_problems = report.problems.size();
  for (size_t index = 0; index < rules.size(); ++index) {
    const std::string& name = graph.outputs()[index].name;
    // With the rule for errors that a large value hides.
    const auto compare_with = [&](const Tensor& expected) {
      Comparison comparison = compare(paths.first_run.at(name), expected, rules[index].tolerance);
      if (comparison.passed() && !rules[index].hangs_on_a_choice) {
        comparison.problem = find_hidden_errors(
            paths.first_run.at(name), expected, rules[index].tolerance,
            shaken_reference(graph, in_order(graph.inputs(), run.all.inputs), index, run.sizes));
      }
      return comparison;
    };
    const Tensor& reference = run.all.outputs.at(name);
    OutputReport output{name, rules[index].tolerance};
    judge_output({reference, paths.shadow.at(name), paths.guarded.at(name), paths.first_run.at(name),
                  paths.second_run.at(name)},
                 compare_with(reference), rules[index], output, report);
    if (&run == &first() && expected_.contains(name)) {
      output.against_expected = compare_with(expected_.at(name));
      if (!output.against_expected->passed())
        report.problems.push_back(fmt::format("output \"{}\" differs from the expected values: {}", name,
                                              output.against_expected->problem));
    }
    const auto known = std::ranges::find(report.outputs, name, &OutputReport::name);
    if (known == report.outputs.end()) {
      report.outputs.push_back(std::move(output));
    } else {
      keep_worse(known->against_reference, output.against_reference);
    }
  }
  if (run.occasion.empty()) return;
  report.runs.push_back(run.occasion);
  for (std::string& problem : std::span(report.problems).subspan(earlier_problems))
    problem += fmt::format(" ({})", run.occasion);
}

CheckReport Checker::check(const Package& package, Precision precision, Runner& runner,
                           SessionOptions options) {
  CheckReport report{.target = package.target, .notes = graph_.origin.notes};
  report.notes.insert(report.notes.end(), notes_.begin(), notes_.end());
  for (const Step& step : package.steps) report.reference_steps += step.kind == StepKind::Reference ? 1 : 0;

  options.guarded = true;
  options.seed = 0;
  runner.load(package, options);
  std::vector<Paths> paths;
  std::string occasion;
  try {
    KernelChecker kernels(package, precision, runner, options.reporter, report);
    for (const RunSeries& series : series_) {
      kernels.shadow().reset();
      for (const CheckedRun& run : series.runs) {
        const Graph& graph = *entries_of(graph_)[run.entry];
        occasion = run.occasion;
        const TensorMap outputs = kernels.walk(run.entry_name(graph_), run.given, occasion);
        paths.push_back({with_states(graph, outputs, kernels.shadow().states())});
      }
    }
    if (tries_all_variants_) kernels.try_the_rest();
    run_all(runner, paths, &Paths::guarded, occasion);
    options.guarded = false;
    runner.load(package, options);
    run_all(runner, paths, &Paths::first_run, occasion);
    run_all(runner, paths, &Paths::second_run, occasion);
  } catch (const InputError& error) {
    // The reference took these inputs, so a wrong kernel or rounding has pushed an index out of range.
    if (!report.wrong_kernel)
      report.problems.push_back(
          fmt::format("the run failed: {}{}", error.what(), occasion.empty() ? "" : " (" + occasion + ")"));
    return report;
  }

  auto next = paths.begin();
  for (RunSeries& series : series_) {
    for (size_t run = 0; run < series.runs.size(); ++run)
      judge(series.runs[run], series.rules_for(graph_, run, precision), *next++, report);
  }
  if (generation_ && report.passed())
    follow_generation(graph_, *generation_, package, precision, runner, options, report);
  if (!report.passed() && !report.wrong_kernel && !package.convoys.empty())
    report.notes.emplace_back(
        "a whole run launches short kernels together, as convoys, and -O2 does without those");
  std::set<std::string> said;
  std::erase_if(report.notes, [&](const std::string& note) { return !said.insert(note).second; });
  return report;
}

}  // namespace tilewright
