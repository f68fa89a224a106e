// Converts the operators of one TFLite subgraph, and knows its tensors.
#pragma once

#include "relay_lite/import/tflite/variables.hpp"

namespace tilewright::importers::tflite {

class Subgraph {
 public:
  Subgraph(Model& model, Variables& variables, int64_t index, int depth = 0);

  GraphBuilder& builder() const { return builder_; }
  Variables& variables() const { return variables_; }
  bool is_nested() const { return depth_ > 0; }
  const schema::Tensor& tensor(int64_t index) const { return entry_of(graph_.tensors(), index, "tensor"); }
  std::string name_of(int64_t tensor) const;
  Layer layer_of(const schema::Operator& op) const;

  void bind(int64_t tensor, Term term);
  /// A tensor as the model stores it. Complex tensors have a real part 0 and an imaginary part 1.
  Term stored(int64_t tensor, int part = 0);
  std::optional<Quantization> quantization(int64_t tensor, int64_t rank) const;
  /// The real values of a tensor that is quantised in blocks. Absent for any other.
  Term from_blocks(int64_t tensor);

  /// The operators that the tensors `outputs` and the variables need, in order.
  std::vector<const schema::Operator*> needed_operators(const Integers& outputs) const;
  /// `ports` bound the tensors that have ranges.
  Terms run(const Integers& outputs, const Ports* ports = nullptr);
  /// Converts another subgraph of the model in place.
  Terms run_subgraph(int64_t index, const Terms& arguments) const;

 private:
  void convert(const schema::Operator& op);

  Model& model_;
  Variables& variables_;
  const schema::SubGraph& graph_;
  GraphBuilder& builder_;
  int depth_;
  std::map<std::pair<int64_t, int>, Term> terms_;
};

}  // namespace tilewright::importers::tflite
