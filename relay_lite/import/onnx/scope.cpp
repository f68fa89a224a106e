#include "relay_lite/import/onnx/scope.hpp"

#include <algorithm>

#include "ops/limits.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// Long lists of names or of a sequence's tensors take as much time and memory as further nodes would.
constexpr size_t kNamesPerLayer = 128;

using Producers = std::map<std::string_view, size_t>;

Producers producers_of(const GraphDef& graph) {
  Producers producers;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty() && !producers.emplace(name, index).second)
        throw InputError("two nodes write the tensor \"{}\"", name);
    }
  }
  return producers;
}

template <typename Names>
void add_producers(const Producers& producers, const Names& names, std::vector<size_t>& nodes) {
  for (const std::string& name : names) {
    if (const auto found = producers.find(name); found != producers.end()) nodes.push_back(found->second);
  }
}

}  // namespace

std::vector<const NodeDef*> needed_nodes(const GraphDef& graph, const std::vector<std::string>& outputs) {
  const Producers producers = producers_of(graph);
  std::map<size_t, size_t> waiting_for;
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::set<size_t> ready;
  std::vector<size_t> pending;
  add_producers(producers, outputs, pending);
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (waiting_for.contains(index)) continue;
    const size_t before = pending.size();
    add_producers(producers, graph.nodes[index].inputs, pending);
    add_producers(producers, graph.nodes[index].captures, pending);
    for (const size_t source : std::span(pending).subspan(before)) readers[source].push_back(index);
    waiting_for[index] = pending.size() - before;
    if (pending.size() == before) ready.insert(index);
  }
  // Taking the earliest ready node keeps the file's order wherever that is valid.
  std::vector<const NodeDef*> order;
  while (!ready.empty()) {
    const size_t index = ready.extract(ready.begin()).value();
    order.push_back(&graph.nodes[index]);
    for (const size_t reader : readers[index]) {
      if (--waiting_for[reader] == 0) ready.insert(reader);
    }
  }
  for (const auto& [index, count] : waiting_for) {
    if (count > 0)
      throw InputError("{}: it is in or after a cycle of nodes", to_string(graph.nodes[index].layer));
  }
  return order;
}

void Scope::bind(const std::string& name, const Item& item) {
  if (name.empty()) return;
  if (item.sequence) builder().count_layers(item.sequence->size() / kNamesPerLayer);
  items_[name] = item;
  if (item.tensor) builder().name(item.tensor, name);
}

Item Scope::find(const std::string& name) {
  if (name.empty()) return {};
  if (const auto found = items_.find(name); found != items_.end()) return found->second;
  if (const auto stored = graph_.initializers.find(name); stored != graph_.initializers.end()) {
    in_layer(builder(), {name, "initializer"}, [&] { bind(name, stored->second(builder())); });
    return items_[name];
  }
  if (!parent_) throw InputError("the model has no tensor \"{}\"", name);
  return parent_->find(name);
}

Items Scope::run(const std::vector<std::string>& outputs) {
  builder().count_layers(std::max<size_t>(graph_.nodes.size(), 1) + outputs.size() / kNamesPerLayer);
  for (const NodeDef* node : needed_nodes(graph_, outputs)) {
    builder().count_layers((node->inputs.size() + node->outputs.size()) / kNamesPerLayer);
    in_layer(builder(), node->layer, [&] {
      const Items results = convert(*node);
      for (size_t index = 0; index < node->outputs.size(); ++index) {
        if (index >= results.size()) continue;
        const std::string& name = node->outputs[index];
        bind(name, results[index]);
        if (depth_ == 0 && results[index].tensor)
          bind(name, import_.ports.bounded(results[index].tensor, name));
      }
    });
  }
  Items results;
  for (const std::string& name : outputs) results.push_back(find(name));
  return results;
}

Scope Scope::nested(const GraphDef& graph, const Items& arguments) const {
  if (depth_ >= kMaxGraphDepth)
    throw InputError("subgraphs and functions nest past the limit of {}", kMaxGraphDepth);
  if (arguments.size() > graph.inputs.size())
    throw InputError("the body takes {} inputs, not {}", graph.inputs.size(), arguments.size());
  Scope scope(import_, graph);
  scope.depth_ = depth_ + 1;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    if (index < arguments.size() || !graph.initializers.contains(graph.inputs[index]))
      scope.bind(graph.inputs[index], index < arguments.size() ? arguments[index] : Item());
  }
  return scope;
}

Items Scope::run_subgraph(const GraphDef& graph, const Items& arguments) {
  Scope scope = nested(graph, arguments);
  scope.parent_ = this;
  scope.opset_ = opset_;
  scope.call_attributes_ = call_attributes_;
  return scope.run(graph.outputs);
}

const Attribute* Scope::attribute(const NodeDef& node, std::string_view name) const {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return nullptr;
  const auto* reference = std::get_if<AttributeReference>(&found->second);
  if (!reference || !call_attributes_) return &found->second;
  const auto passed = call_attributes_->find(reference->name);
  return passed == call_attributes_->end() ? nullptr : &passed->second;
}

Items Scope::convert(const NodeDef& node) {
  if (const auto own = import_.operators.find(node.layer.type); own != import_.operators.end())
    return call_converter(node, own->second);
  const auto function = import_.model.functions.find({node.layer.type, node.overload});
  if (function != import_.model.functions.end()) return call_function(node, function->second);
  const auto entry = operator_table().find(node.layer.type);
  if (entry == operator_table().end()) throw InputError("the operator is unsupported");
  const Call call(*this, node);
  Items results = entry->second.convert(call).items;
  call.note_unread();
  return results;
}

Items Scope::call_converter(const NodeDef& node, const OperatorConverter& converter) {
  OperatorAttributes attributes;
  for (const auto& entry : node.attributes) {
    const Attribute* value = attribute(node, entry.first);
    if (value == nullptr) continue;
    attributes[entry.first] = std::visit(
        [&]<typename T>(const T& held) -> OperatorAttribute {
          if constexpr (std::is_same_v<T, StoredTensor>) {
            return *held(builder()).constant();
          } else if constexpr (std::is_constructible_v<OperatorAttribute, T>) {
            return held;
          } else {
            throw InputError("its attribute \"{}\" is not made of numbers or text", entry.first);
          }
        },
        *value);
  }
  const Call call(*this, node);
  Terms inputs;
  for (size_t index = 0; index < node.inputs.size(); ++index)
    inputs.push_back(node.inputs[index].empty() ? Term() : call[index]);
  const Terms results = converter(inputs, attributes);
  if (results.size() < node.outputs.size())
    throw InputError("it has {} outputs, but its converter gave {}", node.outputs.size(), results.size());
  for (const Term& result : results) {
    if (result && &result.builder() != &builder())
      throw InputError("its converter gave another graph's term");
  }
  return {results.begin(), results.end()};
}

Items Scope::call_function(const NodeDef& node, const FunctionDef& function) {
  Attributes attributes = function.defaults;
  for (const auto& entry : node.attributes) {
    if (const Attribute* value = attribute(node, entry.first)) attributes[entry.first] = *value;
  }
  Scope scope = nested(function.body, Call(*this, node).items());
  scope.opset_ = function.opset;
  scope.call_attributes_ = &attributes;
  return scope.run(function.body.outputs);
}

}  // namespace tilewright::importers::onnx
