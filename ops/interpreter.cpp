#include "ops/interpreter.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/live_sizes.hpp"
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
  for (const Port& port : graph.given_inputs())
    text +=
        fmt::format("{}\"{}\" {}", text.empty() ? "" : ", ", port.name, to_string(graph.type(port.value)));
  return text.empty() ? "no inputs" : text;
}

}  // namespace

std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs) {
  SizeValues none;
  return evaluate(op, inputs, none);
}

std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs, SizeValues& sizes) {
  if (!is_any_of<ops::Loop, ops::Bound>(op) && is_live(op))
    return evaluate(substituted(op, [&](const Symbol& symbol) { return Size(Size(symbol).evaluate(sizes)); }),
                    inputs);
  std::vector<TensorType> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Tensor::type);
  const TensorType result = infer_types(op, types).front();
  return std::visit(
      [&](const auto& primitive) {
        if constexpr (requires { reference::run(primitive, inputs, sizes); }) {
          return reference::run(primitive, inputs, sizes);
        } else {
          return std::vector<Tensor>{reference::run(primitive, inputs, result)};
        }
      },
      op);
}

SizeValues sizes_of_run(const Graph& graph, std::span<const Tensor> inputs, SizeValues sizes) {
  SizeReader reader;
  for (size_t index = 0; index < std::min(inputs.size(), graph.inputs().size()); ++index) {
    const Port& port = graph.inputs()[index];
    if (const TensorType& type = graph.type(port.value); !type.live.empty())
      reader.read(fmt::format("input \"{}\"", port.name), type, inputs[index].type());
  }
  sizes.merge(reader.values);
  sizes.try_emplace(run_seed().symbol()->name, seed_of_run(0, 0));
  return sizes;
}

std::vector<Tensor> interpret_in_order(const Graph& graph, std::span<const Tensor> inputs,
                                       const SizeValues& sizes) {
  SizeValues all = sizes_of_run(graph, inputs, sizes);
  return interpret_part(graph, inputs, all);
}

std::vector<Tensor> interpret_part(const Graph& graph, std::span<const Tensor> inputs, SizeValues& sizes) {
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
      std::vector<Tensor> results = evaluate(node.op, arguments, sizes);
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

TensorMap with_defaults(const Graph& graph, TensorMap inputs) {
  SizeReader reader;
  for (const Port& port : graph.inputs()) {
    if (port.fixed) inputs.try_emplace(port.name, *port.fixed);
    if (const auto given = inputs.find(port.name);
        given != inputs.end() && !graph.type(port.value).live.empty())
      reader.read(fmt::format("input \"{}\"", port.name), graph.type(port.value), given->second.type());
  }
  for (const State& state : graph.states) {
    if (inputs.contains(state.input)) continue;
    inputs[state.input] =
        state.initial ? *state.initial : Tensor(starting_type(input_type(graph, state.input), reader.values));
  }
  return inputs;
}

TensorMap interpret(const Graph& graph, const TensorMap& inputs, const SizeValues& sizes) {
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(graph.inputs(), name, &Port::name) == graph.inputs().end())
      throw InputError("the model has no input \"{}\"; it takes {}", name, describe_inputs(graph));
  }
  const TensorMap all = with_defaults(graph, inputs);
  std::vector<Tensor> arguments;
  for (const Port& port : graph.inputs()) {
    const auto given = all.find(port.name);
    if (given == all.end())
      throw InputError("input \"{}\" is missing; the model takes {}", port.name, describe_inputs(graph));
    arguments.push_back(given->second);
  }
  const std::vector<Tensor> results = interpret_in_order(graph, arguments, sizes);
  TensorMap outputs;
  for (size_t index = 0; index < results.size(); ++index)
    outputs.emplace(graph.outputs()[index].name, results[index]);
  return outputs;
}

}  // namespace tilewright
