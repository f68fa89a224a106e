#include "ops/interpreter.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/reference/reference.hpp"
#include "ops/shape_rules.hpp"

namespace tilewright {
namespace {

/// For each value, the index of the last node that needs it. Outputs outlive all nodes.
std::vector<size_t> last_uses(const Graph& graph) {
  std::vector<size_t> last(graph.values().size());
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    for (const ValueId id : graph.nodes()[index].inputs) last[id] = index;
  }
  for (const Port& port : graph.outputs()) last[port.value] = graph.nodes().size();
  return last;
}

std::string describe_inputs(const Graph& graph) {
  std::string text;
  for (const Port& port : graph.inputs())
    text +=
        fmt::format("{}\"{}\" {}", text.empty() ? "" : ", ", port.name, to_string(graph.type(port.value)));
  return text.empty() ? "no inputs" : text;
}

}  // namespace

std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs) {
  std::vector<TensorType> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Tensor::type);
  const TensorType result = infer_types(op, types).front();
  return std::visit(
      [&](const auto& primitive) { return std::vector<Tensor>{reference::run(primitive, inputs, result)}; },
      op);
}

std::vector<Tensor> interpret_in_order(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.size() != graph.inputs().size())
    throw InputError("got {} inputs, but the model takes {}", inputs.size(), describe_inputs(graph));
  std::vector<std::optional<Tensor>> tensors(graph.values().size());
  std::ranges::transform(graph.values(), tensors.begin(), &Value::constant);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Port& port = graph.inputs()[index];
    if (!conforms(inputs[index].type(), graph.type(port.value))) {
      throw InputError("input \"{}\" must be {}, not {}", port.name, to_string(graph.type(port.value)),
                       to_string(inputs[index].type()));
    }
    if (port.fixed) check_fixed_input(port.name, *port.fixed, inputs[index]);
    tensors[port.value] = inputs[index];
  }

  const std::vector<size_t> last_use = last_uses(graph);
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    std::vector<Tensor> arguments;
    arguments.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) arguments.push_back(*tensors[id]);
    try {
      std::vector<Tensor> results = evaluate(node.op, arguments);
      for (size_t output = 0; output < results.size(); ++output)
        tensors[node.outputs[output]] = std::move(results[output]);
    } catch (const InputError& error) {
      throw InputError("{}: {}", node.layers.empty() ? op_name(node.op) : to_string(node.layers.front()),
                       error.what());
    }
    for (const ValueId id : node.inputs) {
      if (last_use[id] == index) tensors[id].reset();
    }
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs().size());
  for (const Port& port : graph.outputs()) outputs.push_back(*tensors[port.value]);
  return outputs;
}

TensorMap interpret(const Graph& graph, const TensorMap& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(graph.inputs(), name, &Port::name) == graph.inputs().end())
      throw InputError("the model has no input \"{}\"; it takes {}", name, describe_inputs(graph));
  }
  std::vector<Tensor> arguments;
  for (const Port& port : graph.inputs()) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end() && !port.fixed)
      throw InputError("input \"{}\" is missing; the model takes {}", port.name, describe_inputs(graph));
    arguments.push_back(given == inputs.end() ? *port.fixed : given->second);
  }
  const std::vector<Tensor> results = interpret_in_order(graph, arguments);
  TensorMap outputs;
  for (size_t index = 0; index < results.size(); ++index)
    outputs.emplace(graph.outputs()[index].name, results[index]);
  return outputs;
}

}  // namespace tilewright
