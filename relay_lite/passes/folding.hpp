// The one policy for evaluating constants ahead of a run.
#pragma once

#include "ops/graph.hpp"

namespace tilewright::passes {

/// Lets a graph's constants grow by a million elements, and holds the work to a multiple of the constants
/// supplied. So a small file cannot unfold into a huge one.
class ConstantFolder {
 public:
  void supply(const Tensor& constant) { supplied_bytes_ += constant.type().bytes(); }

  /// The operations that evaluating would take, or nothing if it might never end or needs a run's sizes.
  static std::optional<int64_t> work_of(const Op& op, std::span<const TensorType> inputs,
                                        const TensorType& result);
  /// Takes from the budget, or refuses and takes nothing. Shape arithmetic is free.
  bool spend(int64_t work, double growth);

 private:
  int64_t supplied_bytes_ = 0, work_ = 0;
  double growth_ = 0;
};

/// Evaluates the nodes whose inputs are all constant, equal ones once. A result is free as far as it takes
/// the place of its operands, as transposed or widened weights do. What would grow past the budget is left to
/// a kernel, and so is the Dequantize of narrow weights.
Graph fold_constants(const Graph& graph);

}  // namespace tilewright::passes
