#include <algorithm>
#include <set>

#include "relay_lite/import/formats.hpp"
#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers {
namespace {

using namespace tflite;

/// Any input may be resized on request. Example arrays resize the extents that the file marks as open, or, in
/// files that have no such marks, any extent.
DeclaredInput declare(const Subgraph& graph, int64_t index, const LoadOptions& options) {
  const schema::Tensor& tensor = graph.tensor(index);
  DeclaredInput input = {
      .name = graph.name_of(index), .shape = to_integers(tensor.shape()), .resizable = true};
  in_layer(graph.builder(), {input.name, "input"}, [&] { input.dtype = tflite::dtype_of(tensor); });
  const Integers signature = to_integers(tensor.shape_signature());
  input.follows_example = signature.empty();
  if (!signature.empty() && options.inputs.contains(input.name)) input.shape = signature;
  return input;
}

Integers tensors_named(const Subgraph& graph, const schema::SubGraph& stored,
                       const std::vector<std::string>& names) {
  const Integers all = axis_range(0, stored.tensors() ? stored.tensors()->size() : 0);
  Integers tensors;
  for (const std::string& name : names) {
    const auto found = std::ranges::find_if(all, [&](int64_t index) { return graph.name_of(index) == name; });
    if (found == all.end()) throw InputError("the model has no tensor \"{}\"", name);
    tensors.push_back(*found);
  }
  return tensors;
}

}  // namespace

Graph import_tflite(std::span<const std::byte> bytes, const LoadOptions& options) {
  GraphBuilder builder;
  Model model(bytes, builder);
  const schema::SubGraph& stored = model.subgraph(0);
  Subgraph graph(model, 0);

  const Integers inputs = to_integers(stored.inputs());
  std::vector<DeclaredInput> declared;
  for (const int64_t index : inputs) declared.push_back(declare(graph, index, options));
  const Terms terms = bind_inputs(builder, declared, options);
  std::map<std::string, Shape> resized;
  for (size_t position = 0; position < inputs.size(); ++position) {
    graph.bind(inputs[position], terms[position]);
    const Shape shape = to_integers(graph.tensor(inputs[position]).shape());
    if (terms[position].shape() != shape) resized[declared[position].name] = shape;
  }

  const Integers outputs =
      options.outputs.empty() ? to_integers(stored.outputs()) : tensors_named(graph, stored, options.outputs);
  if (outputs.empty()) throw InputError("the model has no outputs");
  Terms results;
  mention_resized(resized, [&] { results = graph.run(outputs); });
  std::set<int64_t> done;
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (done.insert(outputs[position]).second)
      builder.output(graph.name_of(outputs[position]), results[position]);
  }
  return builder.finish();
}

OperatorList tflite_operators() { return list_operators(operator_table()); }

}  // namespace tilewright::importers
