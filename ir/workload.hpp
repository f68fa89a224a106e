// The unit of scheduling and tuning.
#pragma once

#include <string>
#include <vector>

#include "ops/graph.hpp"
#include "runtime/layout.hpp"

namespace tilewright {

/// A fused group of nodes with one output, and the layouts in which it meets its tensors.
struct Workload {
  Graph graph;
  /// One per input of the graph.
  std::vector<Layout> inputs;
  Layout output;
};

/// How a kernel stores a constant. An int64 that is known to fit 32 bits takes a third of the
/// multiplications.
DType narrowest_dtype(const Tensor& constant);

/// Text that is equal for workloads that compile to the same code: it leaves out names and weights' values.
std::string workload_key(const Workload& workload);

/// A line for people, such as "Conv+Add+Max 1x64x56x56 -> 1x256x56x56".
std::string describe(const Workload& workload);

/// Arithmetic operations that the direct algorithm needs.
int64_t count_flops(const Graph& graph);

}  // namespace tilewright
