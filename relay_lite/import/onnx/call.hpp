// One ONNX node as its converter sees it, and the tables of converters.
#pragma once

#include "relay_lite/import/onnx/scope.hpp"

namespace tilewright::importers::onnx {

/// Attributes are checked as they are read: one of the wrong type, or a missing one with no default, is an
/// InputError.
class Call {
 public:
  Call(Scope& scope, const NodeDef& node) : scope_(scope), node_(node) {}

  Scope& scope() const { return scope_; }
  GraphBuilder& builder() const { return scope_.builder(); }
  int64_t opset() const { return scope_.opset(); }
  const std::string& type() const { return node_.layer.type; }

  /// A required tensor input.
  Term operator[](size_t index) const;
  /// Absent if omitted.
  Term optional(size_t index) const { return item(index).tensor; }
  Item item(size_t index) const;
  Items items() const;
  /// The tensor inputs from `first` on.
  Terms inputs(size_t first = 0) const;
  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !node_.outputs[output].empty(); }

  /// A list that older opsets hold in an attribute and newer ones in an input. Absent if there is neither.
  Term list(std::string_view name, size_t index) const;
  Integers fixed_list(std::string_view name, size_t index) const;

  bool has(std::string_view name) const { return attribute(name) != nullptr; }
  bool has_text(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  double number(std::string_view name, std::optional<double> otherwise = {}) const;
  std::string text(std::string_view name, const std::optional<std::string>& otherwise = {}) const;
  /// Lists are empty if missing.
  Integers integers(std::string_view name) const;
  std::vector<double> numbers(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  Term tensor(std::string_view name) const;
  const GraphDef& graph(std::string_view name) const;
  DType dtype(std::string_view name, DType otherwise) const;

  /// The position of a text attribute among `options`, of which the first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> options) const;

  /// strides, dilations, pads, auto_pad, group and ceil_mode.
  Window window() const;

  /// Once the node is converted: notes each attribute and input that was never asked for and may matter.
  void note_unread() const;

 private:
  const Attribute* attribute(std::string_view name) const;
  template <typename T>
  T get(std::string_view name, std::string_view kind, const std::optional<T>& otherwise) const;

  Scope& scope_;
  const NodeDef& node_;
  mutable std::set<std::string, std::less<>> read_attributes_;
  mutable std::set<size_t> read_inputs_;
};

using Outputs = ResultsOf<Item>;
using Converter = Outputs(const Call&);
using Operators = std::vector<Operator<Converter>>;

/// The converters that ONNX Runtime's fused operators start from.
Term convolution(const Call& call);
Term general_product(const Call& call);

Operators elementwise_operators();
Operators shape_operators();
Operators indexing_operators();
Operators window_operators();
Operators reduction_operators();
Operators product_operators();
Operators resize_operators();
Operators control_flow_operators();
Operators sequence_operators();
Operators recurrent_operators();
Operators attention_operators();
Operators grouped_attention_operators();
Operators encoder_attention_operators();
Operators quantized_operators();
Operators block_operators();
Operators sampling_operators();
Operators signal_operators();
Operators fused_operators();
Operators random_operators();

const std::map<std::string_view, Operator<Converter>>& operator_table();

}  // namespace tilewright::importers::onnx
