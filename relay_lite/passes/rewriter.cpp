#include "relay_lite/passes/rewriter.hpp"
#include "ops/live_sizes.hpp"

namespace tilewright::passes {

std::vector<std::vector<int>> readers_of(const Graph& graph) {
  std::vector<std::vector<int>> readers(graph.values().size());
  for (int index = 0; index < graph.nodes().size(); ++index) {
    for (const ValueId input : graph.nodes()[index].inputs) {
      if (readers[input].empty() || readers[input].back() != index) readers[input].push_back(index);
    }
  }
  for (const Port& output : graph.outputs()) readers[output.value].push_back(-1);
  return readers;
}

Rewriter::Rewriter(const Graph& source) : source_(source), mapping_(source.values().size(), -1) {
  for (const Port& input : source.inputs())
    mapping_[input.value] = result.add_input(input.name, source.type(input.value), input.fixed);
}

ValueId Rewriter::mapped(ValueId value) {
  if (mapping_[value] < 0)
    mapping_[value] = result.add_constant(source_.value(value).constant.value(), source_.value(value).name);
  return mapping_[value];
}

std::vector<ValueId> Rewriter::mapped(const std::vector<ValueId>& values) {
  std::vector<ValueId> images;
  images.reserve(values.size());
  for (const ValueId value : values) images.push_back(mapped(value));
  return images;
}

void Rewriter::replace(ValueId value, ValueId replacement) {
  mapping_[value] = replacement;
  if (result.value(replacement).name.empty()) result.set_name(replacement, source_.value(value).name);
}

void Rewriter::copy(const Node& node) {
  const std::vector<ValueId> outputs = result.add_node(node.op, mapped(node.inputs), node.layers);
  for (size_t index = 0; index < outputs.size(); ++index) replace(node.outputs[index], outputs[index]);
}

Graph Rewriter::finish() {
  std::vector<Port> outputs;
  for (const Port& output : source_.outputs()) outputs.push_back({output.name, mapped(output.value)});
  return extract_model(result, result.inputs(), outputs);
}

}  // namespace tilewright::passes
