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
        options.shapes.contains(name))
      inputs.push_back(model.declaration(index));
  }
  return inputs;
}

}  // namespace

Graph import_onnx(std::span<const std::byte> bytes, const std::optional<std::filesystem::path>& folder,
                  const LoadOptions& options) {
  const ModelDef model = read_model(bytes, folder);
  const std::vector<std::string>& outputs = options.outputs.empty() ? model.graph.outputs : options.outputs;
  if (outputs.empty()) throw InputError("the model has no outputs");
  refuse_unsupported("ONNX", unsupported_layers(model, outputs, options));

  Import import = {model, options.operators};
  Scope scope(import, model.graph);
  const std::vector<DeclaredInput> declared = declared_inputs(model, options);
  const Terms inputs = bind_inputs(import.builder, declared, options);
  for (size_t index = 0; index < inputs.size(); ++index) scope.bind(declared[index].name, inputs[index]);

  const Items results = scope.run(outputs);
  std::set<std::string> done;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!results[index].tensor)
      throw InputError("output \"{}\" is not a tensor; sequences and optionals are unsupported as outputs",
                       outputs[index]);
    if (done.insert(outputs[index]).second) import.builder.output(outputs[index], results[index].tensor);
  }
  return import.builder.finish();
}

OperatorList onnx_operators() { return list_operators(operator_table()); }

}  // namespace tilewright::importers
