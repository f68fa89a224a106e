// What a TFLite model keeps from run to run: its variables, and the states of its recurrent operators.
#pragma once

#include "relay_lite/import/tflite/model.hpp"

namespace tilewright::importers::tflite {

class Variables {
 public:
  explicit Variables(Model& model) : model_(model) {}

  /// Runs the subgraphs that give the variables their first values, and makes each variable an input.
  void start();
  /// Makes each variable's last value an output.
  void finish() const;

  /// The number that stands for the variable of a VAR_HANDLE.
  int64_t handle_of(const schema::Operator& op);
  Term read(int64_t handle) const;
  void assign(int64_t handle, Term value);
  /// A further state, which starts as zeros. Gives its handle.
  int64_t add(const std::string& name, const TensorType& type);

  /// Whether the operator, or a subgraph that it runs, assigns to a variable.
  bool is_changed_by(const schema::Operator& op, int depth = 0) const;
  /// The present values of all, for branches and loops to pass along.
  Terms values() const;
  void set_values(std::span<const Term> values);

 private:
  struct Variable {
    std::string name;
    Term value;
    std::optional<Tensor> initial;
  };

  size_t position_of(int64_t handle) const;
  /// A variable with no first value has the type with which it is read.
  void find_types(const schema::SubGraph& graph);

  Model& model_;
  std::vector<Variable> variables_;
  bool is_started_ = false;
};

}  // namespace tilewright::importers::tflite
