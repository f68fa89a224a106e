// One TFLite operator as its converter sees it, and the tables of converters.
#pragma once

#include "relay_lite/import/tflite/subgraph.hpp"

namespace tilewright::importers::tflite {

/// Converters compute on real values: inputs are dequantised, and float results are quantised if the model
/// stores them so. Those that only move elements work on the stored ones.
class Call {
 public:
  Call(Subgraph& graph, const schema::Operator& op, int part = 0)
      : graph_(graph),
        op_(op),
        inputs_(to_integers(op.inputs())),
        outputs_(to_integers(op.outputs())),
        part_(part) {}

  Subgraph& graph() const { return graph_; }
  GraphBuilder& builder() const { return graph_.builder(); }
  size_t input_count() const { return inputs_.size(); }
  int64_t output_count() const { return std::ssize(outputs_); }

  std::string name_of(size_t input) const {
    return fmt::format("{} ({})", graph_.name_of(input_tensor(input)), input_tensor(input));
  }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input] >= 0; }
  Term operator[](size_t input) const;
  Term optional(size_t input) const { return has(input) ? (*this)[input] : Term(); }
  Term stored(size_t input) const { return graph_.stored(input_tensor(input), part_); }
  Term imaginary(size_t input) const { return graph_.stored(input_tensor(input), 1); }
  std::optional<Quantization> quantization(size_t input) const {
    return graph_.quantization(input_tensor(input), stored(input).rank());
  }
  std::optional<Quantization> output_quantization() const { return graph_.quantization(outputs_.at(0), 1); }

  /// The quantisation of a tensor that the operator computes on its way. Absent if the model gives none.
  std::optional<Quantization> intermediate_quantization(size_t index) const;

  /// `value` as the model stores an output: quantised, or cast to the declared type.
  Term as_output(Term value, size_t output = 0) const;
  DType output_dtype() const { return dtype_of(graph_.tensor(outputs_.at(0))); }

  /// Missing options have their defaults.
  template <typename Options>
  const Options& options() const {
    const Options* found = op_.options_as<Options>();
    return found ? *found : *static_cast<const Options*>(empty_table());
  }
  std::span<const uint8_t> custom_options() const;
  const schema::Operator& op() const { return op_; }

 private:
  int64_t input_tensor(size_t input) const;
  static const void* empty_table();

  Subgraph& graph_;
  const schema::Operator& op_;
  Integers inputs_, outputs_;
  int part_;
};

/// Applies an ActivationFunctionType.
Term activate(Term x, int activation);

inline Term channels_first(Term x) { return move_axis(x, -1, 1); }
inline Term channels_last(Term x) { return move_axis(x, 1, -1); }

using Converter = Results(const Call&);
using Operators = std::vector<Operator<Converter>>;

Operators elementwise_operators();
Operators layer_operators();
Operators movement_operators();
Operators recurrent_operators();
Operators control_flow_operators();
Operators variable_operators();
Operators detection_operators();
Operators mediapipe_operators();

const std::map<std::string_view, Operator<Converter>>& operator_table();

}  // namespace tilewright::importers::tflite
