// What LoadOptions say of a model's inputs and outputs: their shapes, their ranges, and which of them are
// state.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "relay_lite/import/import.hpp"

namespace tilewright::importers {

/// An input as the model's file declares it.
struct DeclaredInput {
  std::string name;
  DType dtype = DType::Float32;
  /// Absent if even the rank is open. Open extents are kDynamic.
  std::optional<Shape> shape;
  /// Per axis, the name of an open extent; may be empty.
  std::vector<std::string> symbols;
  /// Whether LoadOptions::shapes, and LoadOptions::inputs, may differ from the declared extents.
  bool resizable = false, follows_example = false;
};

class Ports {
 public:
  /// Runs `import` until it has found which open dimensions must be equal. They then have one symbol, so that
  /// the arithmetic on them comes out simple.
  static Graph import(const LoadOptions& options, const std::function<Graph(Ports&)>& import);

  const LoadOptions& options() const { return options_; }
  /// Adds the inputs to the graph. `inner` are the names of the other tensors that may have a range.
  build::Terms bind_inputs(GraphBuilder& builder, const std::vector<DeclaredInput>& declared,
                           const std::set<std::string>& inner);
  /// `term`, within the range that the options give this inner tensor, if they give one.
  Term bounded(Term term, const std::string& name) const;
  /// Adds the outputs, and pairs those that are state with their inputs.
  void bind_outputs(GraphBuilder& builder, const std::vector<std::pair<std::string, Term>>& outputs) const;

 private:
  explicit Ports(const LoadOptions& options) : options_(options) {}

  const LoadOptions& options_;
  std::vector<std::string> inputs_;
  std::map<std::string, std::vector<Range>> bounds_;
  /// The symbols that give way to others.
  std::map<std::string, std::string> aliases_;
};

/// The names that a pattern stands for, each with what its * stands for. A name stands for itself first.
/// If nothing matches, ".*" is read as in a regular expression.
std::map<std::string, std::string> matching(const std::string& pattern, const std::set<std::string>& names);

}  // namespace tilewright::importers
