#include "autotune/exam.hpp"

#include <algorithm>
#include <cmath>

#include "accuracy/inputs.hpp"
#include "accuracy/tolerance.hpp"
#include "ops/interpreter.hpp"

namespace tilewright {
namespace {

std::vector<Tensor> in_order(const std::vector<Port>& ports, const TensorMap& tensors) {
  std::vector<Tensor> ordered;
  ordered.reserve(ports.size());
  for (const Port& port : ports)
    ordered.push_back(tensors.contains(port.name) ? tensors.at(port.name) : *port.fixed);
  return ordered;
}

/// The share of the values that are finite. Poison is NaN, so only those can expose a kernel that skips them.
double finite_share(const Tensor& tensor) {
  const std::vector<double> values = tensor.to_doubles();
  const auto finite = std::ranges::count_if(values, [](double value) { return std::isfinite(value); });
  return values.empty() ? 1 : static_cast<double>(finite) / static_cast<double>(values.size());
}

TensorMap made_positive(TensorMap inputs) {
  for (auto& [name, tensor] : inputs) {
    if (!is_float(tensor.dtype())) continue;
    std::vector<double> values = tensor.to_doubles();
    for (double& value : values) value = std::abs(value);
    tensor = Tensor::from(tensor.shape(), values).cast(tensor.dtype());
  }
  return inputs;
}

}  // namespace

Trial exam_for_kernel(const Workload& workload, const Target& target) {
  const Graph& graph = workload.graph;
  const Precision precision = uses_half(graph, target) ? Precision::Fp16 : Precision::Fp32;
  const std::string& output = graph.outputs().at(0).name;
  Trial trial{.inputs = seeded_inputs(graph),
              .tolerances = {{output, kernel_tolerances(graph, precision).at(0)}}};
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    // The reference gets the values that the kernel will read.
    Tensor& input = trial.inputs.at(graph.inputs()[index].name);
    input = input.cast(workload.inputs.at(index).storage).cast(input.dtype());
  }
  trial.expected = interpret(graph, trial.inputs);

  // Roots and logarithms get positive values in the model.
  if (const double share = finite_share(trial.expected.at(output)); share < 1) {
    TensorMap inputs = made_positive(trial.inputs);
    TensorMap expected = interpret(graph, inputs);
    if (finite_share(expected.at(output)) > share) {
      trial.inputs = std::move(inputs);
      trial.expected = std::move(expected);
    }
  }
  return trial;
}

Trial exam_for_model(const Graph& graph, Precision precision, const TensorMap& inputs) {
  Trial trial{.inputs = inputs.empty() ? seeded_inputs(graph) : inputs};
  trial.expected = interpret(graph, trial.inputs);
  const std::vector<OutputRule> rules = model_rules(graph, precision, in_order(graph.inputs(), trial.inputs),
                                                    in_order(graph.outputs(), trial.expected));
  for (size_t index = 0; index < rules.size(); ++index) {
    const std::string& name = graph.outputs()[index].name;
    // As in `check`, such an output is judged kernel by kernel alone.
    if (rules[index].hangs_on_a_choice) trial.expected.erase(name);
    trial.tolerances[name] = rules[index].tolerance;
  }
  return trial;
}

}  // namespace tilewright
