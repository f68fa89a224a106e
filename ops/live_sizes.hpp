// The live sizes of primitives and graphs: finding them, replacing them, and giving them values.
#pragma once

#include "ops/graph.hpp"

namespace tilewright {

using SymbolMap = std::function<Size(const Symbol&)>;

/// The symbol from which random operators draw. Each run gives it a new value.
Size run_seed();
/// Its value in a session's nth run.
int64_t seed_of_run(uint64_t seed, uint64_t run);

/// Whether it has a live attribute, and so is no constant even if its inputs are.
bool is_live(const Op& op);

TensorType substituted(const TensorType& type, const SymbolMap& map);
/// Subgraphs stay as they are.
Op substituted(Op op, const SymbolMap& map);
/// For a graph that has no subgraphs. Its values keep their numbers.
Graph substituted(const Graph& graph, const SymbolMap& map);
/// Replaces the symbols that have a value.
SymbolMap fixed_at(const SizeValues& values);

/// The symbols in the extents of a graph's tensors, and with `all` also those in its attributes.
std::vector<Symbol> symbols_of(const Graph& graph, bool all = false);

/// As `extract`, for a whole model. It also keeps each Bound and Loop that gives a size which the rest uses.
Graph extract_model(const Graph& graph, const std::vector<Port>& inputs, const std::vector<Port>& outputs);
/// The symbols to which a Bound or a Loop gives their values.
std::vector<Symbol> symbols_found_by(const Graph& graph, const Node& node);
/// What a run's sizes must meet for every node to make sense, and for every state to fit its range. Each text
/// starts with its layer.
std::vector<SizeRule> size_rules_of(const Graph& graph);

/// Reads the values of symbols off the shapes of a run's tensors.
class SizeReader {
 public:
  /// `what` is such as `input "x"`. A tensor that is not of the declared type, is outside its range, or
  /// disagrees with an earlier one is an InputError.
  void read(const std::string& what, const TensorType& declared, const TensorType& given);

  SizeValues values;

 private:
  /// The tensor that gave each symbol its value.
  std::map<std::string, std::string> sources_;
};

/// The type in which a state starts: at the values that `known` has, and otherwise at the lower ends.
TensorType starting_type(const TensorType& declared, const SizeValues& known);

/// The type of the input port of that name.
const TensorType& input_type(const Graph& graph, const std::string& name);
const TensorType& output_type(const Graph& graph, const std::string& name);

}  // namespace tilewright
