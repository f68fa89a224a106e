// A model: primitives over typed values, in an order in which they can run.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.hpp"
#include "ops/primitives.hpp"

namespace tilewright {

/// An index into Graph::values().
using ValueId = int;

struct Value {
  /// The tensor's name in the user's model, or empty.
  std::string name;
  TensorType type;
  std::optional<Tensor> constant;
  /// The index in Graph::nodes() of the node that computes it; -1 for inputs and constants.
  int producer = -1;

  /// A constant of one element. Kernels have it in their code, and every other value in a buffer.
  bool is_literal() const { return constant && constant->size() == 1; }
};

/// A layer of the user's model, such as {"stem", "Conv"}.
struct Layer {
  std::string name, type;
  bool operator==(const Layer&) const = default;
};

struct Node {
  Op op;
  std::vector<ValueId> inputs, outputs;
  /// The layers that this node stands for, or is a part of. Folding leaves several.
  std::vector<Layer> layers;
};

/// A named input or output. An output may be any value: an input, a constant, or another output's.
struct Port {
  std::string name;
  ValueId value = 0;
  /// For an input that decided a shape, the value that the graph was built for. Any other must be refused.
  std::optional<Tensor> fixed;
};

/// By this a LiteRT delegate knows the TFLite file, and the subgraph in it, that an entry point was read
/// from.
struct TfliteOrigin {
  /// Of the whole file.
  std::string hash;
  int64_t bytes = 0;
  /// A tensor whose name, or else whose data, lies at this offset in the file, as in no other subgraph.
  int64_t anchor = 0, anchor_offset = 0;
  bool anchor_is_name = true;
  /// The index of each input's and output's tensor.
  std::map<std::string, int64_t> tensors;
};

/// What users should know of the file that a graph came from. A package keeps it.
struct Origin {
  /// The entry point that was read, where the file names them.
  std::string entry;
  /// One for each thing in the file that may change the result and was passed over.
  std::vector<std::string> notes;
  std::optional<TfliteOrigin> tflite;
};

/// A tensor that a session keeps from run to run: an output of one run is an input of the next.
struct State {
  /// Entry points share the states of one name.
  std::string name;
  /// The names of the two ports, which callers neither give nor get.
  std::string input, output;
  /// Without it, zeros at the lower end of its ranges.
  std::optional<Tensor> initial;
};

/// Grows by appending only, and checks each node as it comes, so it is always well typed and has no cycle.
class Graph {
 public:
  ValueId add_input(std::string name, TensorType type, std::optional<Tensor> fixed = {});
  ValueId add_constant(Tensor tensor, std::string name = {});
  /// Applies the shape rule and returns the outputs. A misfit is an InputError that starts with the layer.
  std::vector<ValueId> add_node(Op op, std::vector<ValueId> inputs, std::vector<Layer> layers = {});
  /// Adds a node of another graph, with any of its constants that `copies` lacks. `copies` maps that graph's
  /// values to this one's, and gains the node's outputs.
  std::vector<ValueId> add_copy(const Graph& source, const Node& node, std::map<ValueId, ValueId>& copies);
  void add_output(std::string name, ValueId value);
  /// Drops the outputs after the first `count`. The nodes stay.
  void keep_outputs(size_t count) { outputs_.resize(count); }
  void set_name(ValueId value, std::string name);

  const std::vector<Value>& values() const { return values_; }
  const Value& value(ValueId id) const { return values_.at(id); }
  const TensorType& type(ValueId id) const { return value(id).type; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// The ports that are no state.
  std::vector<Port> given_inputs() const;
  std::vector<Port> returned_outputs() const;

  Origin origin;
  std::vector<State> states;
  /// Compiled with this one, which is the default. Each is named by its `origin.entry`.
  std::vector<Graph> other_entries;

 private:
  ValueId add_value(Value value);

  std::vector<Value> values_;
  std::vector<Node> nodes_;
  std::vector<Port> inputs_, outputs_;
};

/// A primitive's name, with its kind where it has one: "Conv", "Add", "MaxPool", "ReduceMean".
std::string op_name(const Op& op);

/// How messages name a layer, such as `Conv "stem"`.
std::string to_string(const Layer& layer);

/// The part of `graph` that computes `outputs` from `inputs` and constants, and nothing else. Inputs may be
/// any values, and all of them stay, in order.
Graph extract(const Graph& graph, const std::vector<Port>& inputs, const std::vector<Port>& outputs);

/// The graph and its other entry points.
std::vector<const Graph*> entries_of(const Graph& graph);

/// The entry point of that name, or for an empty name the default. Any other is an InputError.
const Graph& find_entry(const Graph& graph, const std::string& name);

/// One graph with these entry points. The default is "serving_default", or else the first.
Graph join_entries(std::vector<std::pair<std::string, Graph>> entries);

/// The position of a name among those of entry points, or 0 for an empty one. Any other is an InputError.
size_t entry_position(const std::vector<std::string>& names, const std::string& name);

/// Throws InputError unless `given` has the value that the input `name` was fixed to. See Port::fixed.
void check_fixed_input(const std::string& name, const Tensor& fixed, const Tensor& given);

}  // namespace tilewright
