#include "relay_lite/import/formats.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers {
namespace {

using namespace onnx;

std::vector<Layer> unsupported_layers(const ModelDef& model, const std::vector<std::string>& outputs,
                                      const LoadOptions& options) {
  std::vector<Layer> layers;
  std::set<const GraphDef*> seen;
  std::vector<const NodeDef*> nodes = needed_nodes(model.graph, outputs);
  const auto visit = [&](const GraphDef& graph) {
    if (!seen.insert(&graph).second) return;
    const std::vector<const NodeDef*> inner = needed_nodes(graph, graph.outputs);
    nodes.insert(nodes.end(), inner.begin(), inner.end());
  };
  for (size_t next = 0; next < nodes.size();) {
    const NodeDef& node = *nodes[next++];
    if (options.operators.contains(node.layer.type)) continue;
    if (const auto function = model.functions.find({node.layer.type, node.overload});
        function != model.functions.end()) {
      visit(function->second.body);
    } else if (!operator_table().contains(node.layer.type)) {
      layers.push_back(node.layer);
    }
    for (const auto& entry : node.attributes) {
      if (const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&entry.second)) visit(**graph);
    }
  }
  return layers;
}

/// An input with an initializer is a constant, unless the user gives it a value.
std::vector<DeclaredInput> declared_inputs(const ModelDef& model, const LoadOptions& options) {
  std::vector<DeclaredInput> inputs;
  for (size_t index = 0; index < model.graph.inputs.size(); ++index) {
    const std::string& name = model.graph.inputs[index];
    if (!model.graph.initializers.contains(name) || options.inputs.contains(name) ||
        options.shapes.contains(name) || options.ranges.contains(name) || options.state.contains(name))
      inputs.push_back(model.declaration(index));
  }
  return inputs;
}

/// Optimum's merged decoders have a branch for the first run and one for a past. As state, the past may just
/// be empty at first, so the second serves for all. That does not hold where the first also fills a cache
/// from an encoder.
bool always_has_past(const DeclaredInput& flag, const std::vector<DeclaredInput>& inputs,
                     const LoadOptions& options) {
  const auto is_encoded = [](const DeclaredInput& input) {
    return input.name.find("encoder") != std::string::npos;
  };
  return flag.name == "use_cache_branch" && flag.dtype == DType::Bool && !options.state.empty() &&
         !options.inputs.contains(flag.name) && std::ranges::none_of(inputs, is_encoded);
}

Graph convert_model(const ModelDef& model, Ports& ports) {
  const LoadOptions& options = ports.options();
  const std::vector<std::string>& outputs = options.outputs.empty() ? model.graph.outputs : options.outputs;
  if (outputs.empty()) throw InputError("the model has no outputs");
  refuse_unsupported("ONNX", unsupported_layers(model, outputs, options));

  Import import = {model, options.operators, ports};
  Scope scope(import, model.graph);
  std::vector<DeclaredInput> declared = declared_inputs(model, options);
  if (const auto flag = std::ranges::find_if(
          declared, [&](const DeclaredInput& input) { return always_has_past(input, declared, options); });
      flag != declared.end()) {
    scope.bind(flag->name, import.builder.constant(Tensor::filled({DType::Bool, {1}}, 1)));
    declared.erase(flag);
  }
  std::set<std::string> inner;
  for (const NodeDef& node : model.graph.nodes) inner.insert(node.outputs.begin(), node.outputs.end());
  const Terms inputs = ports.bind_inputs(import.builder, declared, inner);
  for (size_t index = 0; index < inputs.size(); ++index) scope.bind(declared[index].name, inputs[index]);

  std::vector<std::pair<std::string, Term>> results;
  for (const Item& result : scope.run(outputs)) {
    const std::string& name = outputs[results.size()];
    if (!result.tensor)
      throw InputError("output \"{}\" is not a tensor; sequences and optionals are unsupported as outputs",
                       name);
    if (import.builder.has_four_bits(result.tensor))
      throw InputError("output \"{}\" has 4 bits, which is unsupported for outputs", name);
    results.emplace_back(name, result.tensor);
  }
  ports.bind_outputs(import.builder, results);
  return import.builder.finish();
}

}  // namespace

Graph import_onnx(std::span<const std::byte> bytes, const std::optional<std::filesystem::path>& folder,
                  const LoadOptions& options) {
  return Ports::import(options,
                       [&](Ports& ports) { return convert_model(read_model(bytes, folder), ports); });
}

OperatorList onnx_operators() { return list_operators(operator_table()); }

}  // namespace tilewright::importers
