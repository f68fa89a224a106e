// Sequences and optionals, which exist only during the import.
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

Outputs sequence(Terms terms) { return Items{Item(std::move(terms))}; }

Terms first_sequence(const Call& call) {
  const Item item = call.item(0);
  if (!item.sequence) throw InputError("input 0 is not a sequence");
  return *item.sequence;
}

/// The position that an input gives, from -length to `last`; by default `last`.
int64_t position(const Call& call, size_t input, int64_t length, int64_t last) {
  const int64_t index = call.optional(input) ? fixed_integer(call[input]) : last;
  if (index < -length || index > last)
    throw InputError("position {} is not in a sequence of {}", index, length);
  return index < 0 ? index + length : index;
}

Outputs convert_at(const Call& call) {
  const Terms terms = first_sequence(call);
  return terms[position(call, 1, std::ssize(terms), std::ssize(terms) - 1)];
}

Outputs convert_insert(const Call& call) {
  Terms terms = first_sequence(call);
  terms.insert(terms.begin() + position(call, 2, std::ssize(terms), std::ssize(terms)), call[1]);
  return sequence(terms);
}

Outputs convert_erase(const Call& call) {
  Terms terms = first_sequence(call);
  terms.erase(terms.begin() + position(call, 1, std::ssize(terms), std::ssize(terms) - 1));
  return sequence(terms);
}

Outputs convert_concat(const Call& call) {
  return call.flag("new_axis") ? stack(first_sequence(call), call.integer("axis"))
                               : concat(first_sequence(call), call.integer("axis"));
}

Outputs convert_split(const Call& call) {
  const Term x = call[0];
  const int64_t axis = call.integer("axis", 0);
  if (call.optional(1) && call[1].rank() > 0) return sequence(split(x, axis, fixed_integers(call[1])));
  const int64_t size = call.optional(1) ? fixed_integer(call[1]) : 1;
  if (size < 1) throw InputError("a part cannot have the extent {}", size);
  const bool keep_axis = call.optional(1) || call.flag("keepdims", true);
  check_node_count(x.extent(axis) / size);
  Terms parts;
  for (int64_t start = 0; start < x.extent(axis); start += size)
    parts.push_back(keep_axis ? slice(x, axis, start, start + size) : pick(x, axis, start));
  return sequence(parts);
}

Outputs convert_map(const Call& call) {
  const GraphDef& body = call.graph("body");
  const size_t length = first_sequence(call).size();
  Items outputs(body.outputs.size(), Item(Terms()));
  for (size_t step = 0; step < length; ++step) {
    Items arguments = call.items();
    for (Item& argument : arguments) {
      if (argument.sequence && argument.sequence->size() != length)
        throw InputError("the sequences differ in length");
      if (argument.sequence) argument = Item((*argument.sequence)[step]);
    }
    const Items results = call.scope().run_subgraph(body, arguments);
    for (size_t index = 0; index < outputs.size(); ++index)
      outputs[index].sequence->push_back(results[index].tensor);
  }
  return outputs;
}

}  // namespace

Operators sequence_operators() {
  using C = const Call&;
  constexpr std::string_view kPosition = "The position must not depend on the data";
  return {
      {"ConcatFromSequence", convert_concat},
      {"Optional", [](C c) -> Outputs { return Items{c.item(0)}; }},
      {"OptionalGetElement",
       [](C c) -> Outputs { return c.item(0).sequence ? Items{c.item(0)} : Items{c[0]}; }},
      {"OptionalHasElement",
       [](C c) -> Outputs {
         return c.builder().scalar(c.optional(0) || c.item(0).sequence ? 1 : 0, DType::Bool);
       }},
      {"SequenceAt", convert_at, kPosition},
      {"SequenceConstruct", [](C c) { return sequence(c.inputs()); }},
      {"SequenceEmpty", [](C) { return sequence({}); }},
      {"SequenceErase", convert_erase, kPosition},
      {"SequenceInsert", convert_insert, kPosition},
      {"SequenceLength",
       [](C c) -> Outputs {
         return c.builder().scalar(static_cast<double>(first_sequence(c).size()), DType::Int64);
       }},
      {"SequenceMap", convert_map},
      {"SplitToSequence", convert_split, "The sizes must not depend on the data"},
  };
}

}  // namespace tilewright::importers::onnx
