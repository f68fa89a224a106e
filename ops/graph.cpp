#include "ops/graph.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "ops/names.hpp"
#include "ops/shape_rules.hpp"
#include "ops/te/operator.hpp"

namespace tilewright {
namespace {

void expect_new_name(const std::vector<Port>& ports, const std::string& name, std::string_view role) {
  if (name.empty()) return;
  if (ports.size() >= kMaxGraphPorts)
    throw InputError("the model is past the limit of {} {}", kMaxGraphPorts, role);
  if (std::ranges::find(ports, name, &Port::name) != ports.end())
    throw InputError("two {} are named \"{}\"", role, name);
}

std::string first_elements(const Tensor& tensor) {
  constexpr size_t kShown = 8;
  const std::vector<double> values = tensor.to_doubles();
  std::string text;
  for (size_t index = 0; index < std::min(values.size(), kShown); ++index)
    text += fmt::format("{}{}", index == 0 ? "" : ", ", values[index]);
  return fmt::format("[{}{}]", text, values.size() > kShown ? ", ..." : "");
}

}  // namespace

ValueId Graph::add_value(Value value) {
  check_limits(value.type);
  if (values_.size() >= kMaxGraphValues)
    throw InputError("the model is past the limit of {} tensors", kMaxGraphValues);
  values_.push_back(std::move(value));
  return static_cast<ValueId>(values_.size()) - 1;
}

ValueId Graph::add_input(std::string name, TensorType type, std::optional<Tensor> fixed) {
  expect_new_name(inputs_, name, "inputs");
  const ValueId id = add_value({name, std::move(type)});
  inputs_.push_back({std::move(name), id, std::move(fixed)});
  return id;
}

ValueId Graph::add_constant(Tensor tensor, std::string name) {
  TensorType type = tensor.type();
  return add_value({std::move(name), std::move(type), std::move(tensor)});
}

std::vector<ValueId> Graph::add_node(Op op, std::vector<ValueId> inputs, std::vector<Layer> layers) {
  check_node_count(nodes_.size() + 1);
  std::vector<TensorType> types;
  try {
    for (const ValueId id : inputs) {
      if (id < 0 || id >= std::ssize(values_)) throw InputError("value {} is not in the graph", id);
      types.push_back(values_[id].type);
    }
    types = infer_types(op, types);
  } catch (const InputError& error) {
    throw InputError("{}: {}", layers.empty() ? op_name(op) : to_string(layers.front()), error.what());
  }
  std::vector<ValueId> outputs;
  outputs.reserve(types.size());
  for (TensorType& type : types)
    outputs.push_back(add_value({.type = std::move(type), .producer = static_cast<int>(nodes_.size())}));
  nodes_.push_back({std::move(op), std::move(inputs), outputs, std::move(layers)});
  return outputs;
}

std::vector<ValueId> Graph::add_copy(const Graph& source, const Node& node,
                                     std::map<ValueId, ValueId>& copies) {
  std::vector<ValueId> inputs;
  for (const ValueId input : node.inputs) {
    if (!copies.contains(input)) copies[input] = add_constant(source.value(input).constant.value());
    inputs.push_back(copies[input]);
  }
  std::vector<ValueId> outputs = add_node(node.op, std::move(inputs), node.layers);
  for (size_t position = 0; position < outputs.size(); ++position)
    copies[node.outputs[position]] = outputs[position];
  return outputs;
}

void Graph::add_output(std::string name, ValueId value) {
  expect_new_name(outputs_, name, "outputs");
  if (value < 0 || value >= std::ssize(values_))
    throw InputError("output \"{}\": value {} is not in the graph", name, value);
  outputs_.push_back({std::move(name), value});
}

void Graph::set_name(ValueId value, std::string name) { values_.at(value).name = std::move(name); }

std::vector<Port> Graph::given_inputs() const {
  std::vector<Port> ports = inputs_;
  std::erase_if(ports,
                [&](const Port& port) { return std::ranges::count(states, port.name, &State::input) > 0; });
  return ports;
}

std::vector<Port> Graph::returned_outputs() const {
  std::vector<Port> ports = outputs_;
  std::erase_if(ports,
                [&](const Port& port) { return std::ranges::count(states, port.name, &State::output) > 0; });
  return ports;
}

std::string op_name(const Op& op) {
  if (const auto* unary = std::get_if<ops::Unary>(&op)) return std::string(name_of(unary->kind));
  if (const auto* binary = std::get_if<ops::Binary>(&op)) return std::string(name_of(binary->kind));
  if (const auto* pool = std::get_if<ops::Pool>(&op))
    return pool->kind == ops::PoolKind::Max ? "MaxPool" : "AveragePool";
  if (const auto* reduce = std::get_if<ops::Reduce>(&op))
    return fmt::format("Reduce{}", name_of(reduce->kind));
  if (const auto* extreme = std::get_if<ops::ArgReduce>(&op)) return extreme->largest ? "ArgMax" : "ArgMin";
  if (const auto* softmax = std::get_if<ops::Softmax>(&op); softmax && softmax->logarithm)
    return "LogSoftmax";
  if (const auto* custom = std::get_if<ops::Custom>(&op); custom && custom->definition)
    return custom->definition->name();
  return std::string(ops::primitive_names()[op.index()]);
}

std::string to_string(const Layer& layer) {
  return layer.name.empty() ? layer.type : fmt::format("{} \"{}\"", layer.type, layer.name);
}

Graph extract(const Graph& graph, const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
  Graph part;
  std::map<ValueId, ValueId> copies;
  for (const Port& port : inputs)
    copies.emplace(port.value, part.add_input(port.name, graph.type(port.value), port.fixed));

  std::set<int> needed;
  std::vector<ValueId> pending;
  pending.reserve(outputs.size());
  for (const Port& port : outputs) pending.push_back(port.value);
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    const int producer = graph.value(id).producer;
    if (copies.contains(id) || producer < 0 || !needed.insert(producer).second) continue;
    const Node& node = graph.nodes()[producer];
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }

  const auto copy_of = [&](ValueId id) {
    if (const auto found = copies.find(id); found != copies.end()) return found->second;
    const Value& value = graph.value(id);
    if (!value.constant) throw InputError("the outputs also need the input \"{}\"", value.name);
    return copies[id] = part.add_constant(*value.constant, value.name);
  };
  for (const int index : needed) {
    const Node& node = graph.nodes()[index];
    std::vector<ValueId> arguments(node.inputs.size());
    std::ranges::transform(node.inputs, arguments.begin(), copy_of);
    const std::vector<ValueId> results = part.add_node(node.op, std::move(arguments), node.layers);
    for (size_t output = 0; output < results.size(); ++output) {
      copies.emplace(node.outputs[output], results[output]);
      part.set_name(results[output], graph.value(node.outputs[output]).name);
    }
  }
  for (const Port& port : outputs) part.add_output(port.name, copy_of(port.value));
  return part;
}

void check_fixed_input(const std::string& name, const Tensor& fixed, const Tensor& given) {
  if (fixed.type() == given.type() && std::ranges::equal(fixed.bytes(), given.bytes())) return;
  throw InputError(
      "input \"{}\" decides a shape, and the model was loaded for the value {}, not {}: load it again with "
      "the "
      "new value",
      name, first_elements(fixed), first_elements(given));
}

}  // namespace tilewright
