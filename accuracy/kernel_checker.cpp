#include "accuracy/kernel_checker.hpp"

#include <algorithm>
#include <bit>

#include "accuracy/inputs.hpp"
#include "ops/interpreter.hpp"
#include "ops/live_sizes.hpp"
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
  package.convoys.clear();
  package.native_library.clear();
  return package;
}

/// A worker that dies cannot say which kernel it was running.
Runner::Result run_alone(const Package& package, size_t step, const std::vector<Tensor>& inputs,
                         const SizeValues& sizes, Runner& runner) {
  std::vector<Tensor> variable;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!package.buffers[package.steps[step].inputs[index].buffer].constant)
      variable.push_back(inputs[index]);
  }
  try {
    return runner.run_step(step, variable, sizes);
  } catch (const CrashError& error) {
    throw CrashError("{}: {}", describe_step(package, step), error.what());
  } catch (const TimeoutError& error) {
    throw TimeoutError("{}: {}", describe_step(package, step), error.what());
  }
}

/// The worst of a kernel's outputs.
Comparison judge_kernel(const Graph& graph, Precision precision, const std::vector<Tensor>& inputs,
                        const Runner::Result& result, const std::vector<Tensor>& expected) {
  const std::vector<Tolerance> tolerances = kernel_tolerances(graph, precision);
  Comparison worst;
  for (size_t index = 0; index < expected.size(); ++index) {
    Comparison comparison = compare(result.outputs.at(index), expected[index], tolerances[index]);
    if (comparison.passed()) {
      comparison.problem = find_hidden_errors(result.outputs[index], expected[index], tolerances[index],
                                              shaken_reference(graph, inputs, index));
    }
    keep_worse(worst, comparison);
  }
  if (worst.passed() && result.overran) worst.problem = "it wrote outside its buffers";
  return worst;
}

}  // namespace

ShakenReference shaken_reference(const Graph& graph, std::vector<Tensor> inputs, size_t output,
                                 const SizeValues& sizes) {
  return [&graph, inputs = std::move(inputs), output, sizes](double share, uint64_t seed) {
    std::vector<Tensor> moved = inputs;
    for (size_t index = 0; index < moved.size(); ++index) {
      if (!graph.inputs()[index].fixed)
        moved[index] = shaken(moved[index], share, seed * moved.size() + index);
    }
    try {
      return interpret_in_order(graph, moved, sizes).at(output);
    } catch (const InputError&) {
      return Tensor();
    }
  };
}

void keep_worse(Comparison& worst, const Comparison& other) {
  worst.error = std::max(worst.error, other.error);
  if (worst.passed()) worst.problem = other.problem;
}

KernelChecker::KernelChecker(const Package& package, Precision precision, Runner& runner,
                             const Reporter& reporter, CheckReport& report)
    : package_(package),
      precision_(precision),
      runner_(runner),
      reporter_(reporter),
      report_(report),
      shadow_(shadow_of(package), {.guarded = true}),
      has_run_(package.steps.size()) {}

TensorMap KernelChecker::walk(const std::string& entry, const TensorMap& inputs,
                              const std::string& occasion) {
  shadow_.use_entry(entry);
  shadow_.set_inputs(inputs);
  shadow_.begin_run();
  std::vector<uint64_t> trips(package_.steps.size());
  while (const std::optional<size_t> index = shadow_.next_step()) {
    const Step& step = package_.steps[*index];
    if (++trips[*index] == 1)
      reporter_.progress("checking kernels", static_cast<int64_t>(*index), std::ssize(package_.steps));
    // In a loop, the trips 1, 2, 4 and so on stand for all.
    if (step.kind != StepKind::Kernel || !std::has_single_bit(trips[*index])) {
      shadow_.run_step(*index);
      continue;
    }
    const SizeValues sizes = shadow_.sizes();
    const Graph graph = substituted(step.graph, fixed_at(sizes));
    std::vector<Tensor> operands(step.inputs.size());
    std::ranges::transform(step.inputs, operands.begin(),
                           [&](const View& view) { return shadow_.read(view); });
    const std::vector<Tensor> expected = interpret_in_order(graph, operands);
    for (size_t output = 0; output < expected.size(); ++output)
      shadow_.write(step.outputs[output], expected[output]);
    check(*index, graph, operands, expected, sizes, occasion);
  }
  reporter_.progress("checking kernels", std::ssize(package_.steps), std::ssize(package_.steps));
  return shadow_.outputs();
}

void KernelChecker::try_the_rest() {
  for (size_t index = 0; index < package_.steps.size(); ++index) {
    const Step& step = package_.steps[index];
    if (step.kind != StepKind::Kernel || step.samples.empty() || (has_run_[index] && package_.states.empty()))
      continue;
    const SizeValues& sizes = package_.states.empty() ? step.samples.front() : step.samples.back();
    const Graph graph = substituted(step.graph, fixed_at(sizes));
    std::vector<Tensor> operands, expected;
    try {
      const Example example = seeded_example(graph);
      for (size_t input = 0; input < step.inputs.size(); ++input) {
        if (!package_.buffers[step.inputs[input].buffer].constant)
          shadow_.write(step.inputs[input].at(sizes), example.inputs.at(graph.inputs()[input].name));
      }
      // They are read back, as views may round their elements, repeat them, or share them with one another.
      for (const View& view : step.inputs) operands.push_back(shadow_.read(view.at(sizes)));
      expected = interpret_in_order(graph, operands);
    } catch (const InputError&) {
      if (!has_run_[index])
        report_.notes.push_back(describe_step(package_, index) +
                                " was not judged: no run needs it, and it takes no seeded inputs");
      continue;
    }
    check(index, graph, operands, expected, sizes, "alone, giving " + to_string(expected[0].shape()));
  }
}

void KernelChecker::check(size_t index, const Graph& graph, const std::vector<Tensor>& inputs,
                          const std::vector<Tensor>& expected, const SizeValues& sizes,
                          const std::string& occasion) {
  has_run_[index] = true;
  const Comparison comparison =
      judge_kernel(graph, precision_, inputs, run_alone(package_, index, inputs, sizes, runner_), expected);
  const std::string name = describe_step(package_, index);
  std::vector<bool> not_finite(inputs.size());
  std::transform(inputs.begin(), inputs.end(), not_finite.begin(), std::not_fn(is_finite));
  if (!comparison.passed() && multiplies_any(graph, not_finite)) {
    report_.notes.push_back(name + " was not judged: it assumes finite inputs, and gets NaN or infinity");
    return;
  }
  if (comparison.passed() &&
      std::ranges::all_of(expected, [](const Tensor& tensor) { return finite_share(tensor) == 0; })) {
    report_.notes.push_back(name + " was not judged: nothing in its result is finite");
    return;
  }
  auto known = std::ranges::lower_bound(report_.kernels, index, {}, &KernelReport::step);
  if (known == report_.kernels.end() || known->step != index) known = report_.kernels.insert(known, {index});
  keep_worse(known->comparison, comparison);
  if (comparison.passed() || report_.wrong_kernel) return;
  report_.wrong_kernel = {index, package_.steps[index], name, comparison.problem, inputs, {}, sizes};
  report_.problems.push_back(fmt::format("{} is wrong: {}{}", name, comparison.problem,
                                         occasion.empty() ? "" : " (" + occasion + ")"));
}

}  // namespace tilewright
