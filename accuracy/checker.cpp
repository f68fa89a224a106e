#include "accuracy/checker.hpp"

#include <algorithm>
#include <utility>

#include "ops/interpreter.hpp"
#include "runtime/descriptions.hpp"

namespace tilewright {
namespace {

/// The same buffers and views on the host, with each kernel replaced by the reference for its graph.
Package shadow_of(Package package) {
  for (Buffer& buffer : package.buffers) {
    if (buffer.memory == Memory::Device) buffer.memory = Memory::Host;
    buffer.image_width = 0;
  }
  for (Step& step : package.steps) {
    if (step.kind == StepKind::Kernel) step.kind = StepKind::Reference;
    step.launches.clear();
  }
  package.native_library.clear();
  return package;
}

/// A worker that dies cannot say which kernel it was running.
Runner::Result run_alone(const Package& package, size_t step, const std::vector<Tensor>& inputs,
                         Runner& runner) {
  try {
    return runner.run_step(step, inputs);
  } catch (const CrashError& error) {
    throw CrashError("{}: {}", describe_step(package, step), error.what());
  } catch (const TimeoutError& error) {
    throw TimeoutError("{}: {}", describe_step(package, step), error.what());
  }
}

/// The worst of a kernel's outputs.
Comparison judge_kernel(const Step& step, Precision precision, const Runner::Result& result,
                        const std::vector<Tensor>& expected) {
  const std::vector<Tolerance> tolerances = kernel_tolerances(step.graph, precision);
  Comparison worst;
  for (size_t index = 0; index < expected.size(); ++index) {
    const Comparison comparison = compare(result.outputs.at(index), expected[index], tolerances[index]);
    worst.error = std::max(worst.error, comparison.error);
    if (worst.passed()) worst.problem = comparison.problem;
  }
  if (worst.passed() && result.overran) worst.problem = "it wrote outside its buffers";
  return worst;
}

/// Walks the shadow through the steps, and feeds each real kernel what the shadow holds at that point, so
/// that no kernel inherits another's error. Returns the shadow's outputs.
TensorMap check_kernels(const Package& package, const TensorMap& model_inputs, Precision precision,
                        Runner& runner, const Reporter& reporter, CheckReport& report) {
  Session shadow(shadow_of(package), {.guarded = true});
  shadow.set_inputs(model_inputs);
  for (size_t index = 0; index < package.steps.size(); ++index) {
    const Step& step = package.steps[index];
    reporter.progress("checking kernels", static_cast<int64_t>(index), std::ssize(package.steps));
    if (step.kind != StepKind::Kernel) {
      shadow.run_step(index);
      continue;
    }
    std::vector<Tensor> inputs, variable_inputs;
    for (const View& view : step.inputs) {
      inputs.push_back(shadow.read(view));
      if (!package.buffers[view.buffer].constant) variable_inputs.push_back(inputs.back());
    }
    const std::vector<Tensor> expected = interpret_in_order(step.graph, inputs);
    for (size_t output = 0; output < expected.size(); ++output)
      shadow.write(step.outputs[output], expected[output]);

    const Comparison comparison =
        judge_kernel(step, precision, run_alone(package, index, variable_inputs, runner), expected);
    const std::string name = describe_step(package, index);
    if (!comparison.passed() && assumes_finite_inputs(step.graph) &&
        !std::all_of(inputs.begin(), inputs.end(), is_finite)) {
      report.notes.push_back(name + " was not judged: it assumes finite inputs, and gets NaN or infinity");
      continue;
    }
    report.kernels.push_back({index, comparison});
    if (comparison.passed() || report.wrong_kernel) continue;
    report.wrong_kernel = {index, step, name, comparison.problem, inputs};
    report.problems.push_back(fmt::format("{} is wrong: {}", name, comparison.problem));
  }
  reporter.progress("checking kernels", std::ssize(package.steps), std::ssize(package.steps));
  return shadow.outputs();
}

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

void judge_output(const Results& results, const OutputRule& rule, OutputReport& output, CheckReport& report) {
  for (const Tensor* found : {&results.first_run, &results.second_run, &results.guarded}) {
    const Comparison comparison = compare(*found, results.reference, rule.tolerance);
    if (output.against_reference.passed() &&
        (!comparison.passed() || comparison.error > output.against_reference.error))
      output.against_reference = comparison;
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
  const std::string cause = explain(results, rule.tolerance);
  if (std::count(report.notes.begin(), report.notes.end(), cause) == 0) report.notes.push_back(cause);
}

}  // namespace

Checker::Checker(Graph graph, TensorMap inputs, TensorMap expected)
    : graph_(std::move(graph)), inputs_(std::move(inputs)), expected_(std::move(expected)) {
  for (const Port& port : graph_.inputs()) {
    if (port.fixed) inputs_.try_emplace(port.name, *port.fixed);
  }
  reference_ = interpret(graph_, inputs_);
  std::string names;
  for (const Port& port : graph_.outputs())
    names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", port.name);
  for (auto& [name, tensor] : expected_) {
    if (!reference_.contains(name))
      throw InputError("the expected values have an array \"{}\"; the model's outputs are {}", name, names);
    // NumPy widens floats at the least excuse.
    const DType dtype = reference_[name].dtype();
    if (is_float(tensor.dtype()) && is_float(dtype)) tensor = tensor.cast(dtype);
  }
}

const std::vector<OutputRule>& Checker::rules_for(Precision precision) {
  if (!rules_.contains(precision)) {
    std::vector<Tensor> inputs, outputs;
    for (const Port& port : graph_.inputs()) inputs.push_back(inputs_.at(port.name));
    for (const Port& port : graph_.outputs()) outputs.push_back(reference_.at(port.name));
    rules_[precision] = model_rules(graph_, precision, inputs, outputs);
  }
  return rules_[precision];
}

CheckReport Checker::check(const Package& package, Precision precision, Runner& runner,
                           SessionOptions options) {
  CheckReport report{.target = package.target};
  for (const Step& step : package.steps) report.reference_steps += step.kind == StepKind::Reference ? 1 : 0;

  options.guarded = true;
  runner.load(package, options);
  TensorMap shadow, guarded, first_run, second_run;
  try {
    shadow = check_kernels(package, inputs_, precision, runner, options.reporter, report);
    guarded = runner.run(inputs_);
    options.guarded = false;
    runner.load(package, options);
    first_run = runner.run(inputs_);
    second_run = runner.run(inputs_);
  } catch (const InputError& error) {
    // The reference took these inputs, so a wrong kernel or rounding has pushed an index out of range.
    if (!report.wrong_kernel) report.problems.push_back(fmt::format("the run failed: {}", error.what()));
    return report;
  }

  const std::vector<OutputRule>& rules = rules_for(precision);
  for (size_t index = 0; index < rules.size(); ++index) {
    const std::string& name = graph_.outputs()[index].name;
    OutputReport output{name, rules[index].tolerance};
    judge_output(
        {reference_.at(name), shadow.at(name), guarded.at(name), first_run.at(name), second_run.at(name)},
        rules[index], output, report);
    if (expected_.contains(name)) {
      output.against_expected = compare(first_run.at(name), expected_.at(name), output.tolerance);
      if (!output.against_expected->passed()) {
        report.problems.push_back(fmt::format("output \"{}\" differs from the expected values: {}", name,
                                              output.against_expected->problem));
      }
    }
    report.outputs.push_back(std::move(output));
  }
  return report;
}

}  // namespace tilewright
