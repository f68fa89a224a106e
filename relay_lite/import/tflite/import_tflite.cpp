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

/// What the options say of one entry point's tensors. `used` gains those names.
LoadOptions options_for(const Subgraph& graph, const schema::SubGraph& stored, LoadOptions options,
                        std::set<std::string>& used) {
  std::set<std::string> names;
  for (const int64_t index : axis_range(0, stored.tensors() ? stored.tensors()->size() : 0))
    names.insert(graph.name_of(index));
  const auto is_foreign = [&](const auto& entry) {
    if (matching(entry.first, names).empty()) return true;
    used.insert(entry.first);
    return false;
  };
  std::erase_if(options.shapes, is_foreign);
  std::erase_if(options.ranges, is_foreign);
  std::erase_if(options.inputs, is_foreign);
  std::erase_if(options.state, is_foreign);
  return options;
}

Graph convert_entry(std::span<const std::byte> bytes, int64_t subgraph, Ports& ports) {
  const LoadOptions& options = ports.options();
  GraphBuilder builder;
  Model model(bytes, builder);
  Variables variables(model);
  const schema::SubGraph& stored = model.subgraph(subgraph);
  Subgraph graph(model, variables, subgraph);

  const Integers inputs = to_integers(stored.inputs());
  std::vector<DeclaredInput> declared;
  for (const int64_t index : inputs) declared.push_back(declare(graph, index, options));
  std::set<std::string> inner;
  for (const int64_t index : axis_range(0, stored.tensors() ? stored.tensors()->size() : 0))
    inner.insert(graph.name_of(index));
  const Terms terms = ports.bind_inputs(builder, declared, inner);
  std::map<std::string, Shape> resized;
  for (size_t position = 0; position < inputs.size(); ++position) {
    graph.bind(inputs[position], terms[position]);
    const Shape shape = to_integers(graph.tensor(inputs[position]).shape());
    if (terms[position].shape() != shape) resized[declared[position].name] = shape;
  }
  variables.start();

  const Integers outputs =
      options.outputs.empty() ? to_integers(stored.outputs()) : tensors_named(graph, stored, options.outputs);
  if (outputs.empty() && variables.values().empty()) throw InputError("the model has no outputs");
  std::vector<std::pair<std::string, Term>> results;
  mention_resized(resized, [&] {
    for (const Term& result : graph.run(outputs, &ports))
      results.emplace_back(graph.name_of(outputs[results.size()]), result);
  });
  ports.bind_outputs(builder, results);
  variables.finish();
  Graph result = builder.finish();
  // A part of a model cannot take its place.
  if (options.outputs.empty()) result.origin.tflite = model.origin_of(subgraph);
  if (auto& origin = result.origin.tflite) {
    for (const Integers* tensors : {&inputs, &outputs}) {
      for (const int64_t index : *tensors) origin->tensors[graph.name_of(index)] = index;
    }
  }
  return result;
}

}  // namespace

Graph import_tflite(std::span<const std::byte> bytes, const LoadOptions& options) {
  GraphBuilder unused;
  Model model(bytes, unused);
  Variables none(model);
  const auto import = [&](const std::pair<std::string, int64_t>& signature, const LoadOptions& own) {
    Graph graph =
        Ports::import(own, [&](Ports& ports) { return convert_entry(bytes, signature.second, ports); });
    graph.origin.entry = signature.first;
    return graph;
  };
  auto signatures = model.signatures();
  std::string names;
  for (const auto& [name, subgraph] : signatures)
    names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", name);
  const std::string wanted = options.entry.empty() ? "serving_default" : options.entry;
  std::ranges::stable_partition(signatures, [&](const auto& signature) { return signature.first == wanted; });
  if (!options.entry.empty() && (signatures.empty() || signatures[0].first != wanted))
    throw InputError("the model has no entry point \"{}\"; it names {}", wanted,
                     names.empty() ? "none" : names);
  if (signatures.empty()) signatures.emplace_back("", 0);
  if (signatures.size() == 1 || !options.entry.empty()) return import(signatures[0], options);

  std::set<std::string> used;
  std::vector<LoadOptions> own;
  own.reserve(signatures.size());
  for (const auto& [name, subgraph] : signatures)
    own.push_back(options_for(Subgraph(model, none, subgraph), model.subgraph(subgraph), options, used));
  const auto is_used = [&](const auto& map) {
    return std::ranges::all_of(map, [&](const auto& entry) { return used.contains(entry.first); });
  };
  const bool is_all_used =
      is_used(options.shapes) && is_used(options.ranges) && is_used(options.inputs) && is_used(options.state);
  std::vector<std::string> notes = {
      fmt::format("of the model's entry points, {}, the default is \"{}\": --entry chooses another", names,
                  signatures[0].first)};
  std::vector<std::pair<std::string, Graph>> entries;
  for (size_t index = 0; index < (options.outputs.empty() ? signatures.size() : 1); ++index) {
    try {
      // A name that no entry point has is refused by the first.
      entries.emplace_back(signatures[index].first,
                           import(signatures[index], is_all_used ? own[index] : options));
    } catch (const InputError& error) {
      if (index == 0) throw InputError("{}\n{}", error.what(), notes[0]);
      notes.push_back(
          fmt::format("the entry point \"{}\" is left out: {}", signatures[index].first, error.what()));
    }
  }
  Graph graph = join_entries(std::move(entries));
  graph.origin.notes.insert(graph.origin.notes.end(), notes.begin(), notes.end());
  return graph;
}

OperatorList tflite_operators() { return list_operators(operator_table()); }

}  // namespace tilewright::importers
