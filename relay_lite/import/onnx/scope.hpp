// Converts the nodes of one ONNX graph or function body, and knows its names.
#pragma once

#include "relay_lite/import/onnx/model.hpp"

namespace tilewright::importers::onnx {

/// What a name stands for: a tensor, a sequence whose length is known on import, or (neither) an empty
/// optional.
struct Item {
  Item() = default;
  Item(Term term) : tensor(term) {}
  explicit Item(Terms terms) : sequence(std::move(terms)) {}

  Term tensor;
  std::optional<Terms> sequence;
};

using Items = std::vector<Item>;

/// What all the scopes of one import share.
struct Import {
  const ModelDef& model;
  const std::map<std::string, OperatorConverter>& operators;
  const Ports& ports;
  GraphBuilder builder;
};

class Scope {
 public:
  Scope(Import& import, const GraphDef& graph) : import_(import), graph_(graph), opset_(import.model.opset) {}

  GraphBuilder& builder() const { return import_.builder; }
  int64_t opset() const { return opset_; }

  void bind(const std::string& name, const Item& item);
  Item find(const std::string& name);
  /// What `make` gave when this key was first asked for. Layers that need the same value then compute it
  /// once.
  Term shared(const std::string& key, const std::function<Term()>& make) {
    if (!shared_.contains(key)) shared_[key] = make();
    return shared_[key];
  }
  /// Converts the nodes that `outputs` need.
  Items run(const std::vector<std::string>& outputs);
  /// Converts a branch or a loop body in place.
  Items run_subgraph(const GraphDef& graph, const Items& arguments);
  /// The attribute, with a function's reference followed; null if there is none.
  const Attribute* attribute(const NodeDef& node, std::string_view name) const;

 private:
  Scope nested(const GraphDef& graph, const Items& arguments) const;
  Items convert(const NodeDef& node);
  Items call_converter(const NodeDef& node, const OperatorConverter& converter);
  Items call_function(const NodeDef& node, const FunctionDef& function);

  Import& import_;
  const GraphDef& graph_;
  int64_t opset_;
  Scope* parent_ = nullptr;
  int depth_ = 0;
  /// The attributes of the call, inside a function.
  const Attributes* call_attributes_ = nullptr;
  std::map<std::string, Item> items_;
  std::map<std::string, Term> shared_;
};

/// The nodes that `outputs` need, each after those that it reads. A cycle is an InputError.
std::vector<const NodeDef*> needed_nodes(const GraphDef& graph, const std::vector<std::string>& outputs);

}  // namespace tilewright::importers::onnx
