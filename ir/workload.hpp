// The unit of scheduling and tuning.
#pragma once

#include <string>
#include <vector>

#include "ops/graph.hpp"
#include "ops/live_sizes.hpp"
#include "runtime/layout.hpp"

namespace tilewright {

/// A fused group of nodes, and the layouts in which it meets its tensors.
struct Workload {
  Graph graph;
  /// One per input of the graph.
  std::vector<Layout> inputs;
  Layout output;
  /// Whether its weights are packed in a way that does not depend on the config.
  bool shares_weights = false;
  /// Whether the output is the first input's own memory, which a scatter then need not copy.
  bool is_in_place = false;
  /// Values of all its symbols at which to try it, from the smallest. None if it has no symbols.
  std::vector<SizeValues> samples;
  /// Only a bundle has more than one output: see `bundled`.
  std::vector<Layout> other_outputs;

  /// The layouts of its inputs, and then those of its outputs.
  std::vector<Layout*> layouts();
  const Layout& output_at(size_t position) const {
    return position == 0 ? output : other_outputs.at(position - 1);
  }
};

/// Both as one workload, whose inputs, nodes and outputs are those of the first and then those of the second.
/// Neither may have an anchor. One launch then does the work of both.
Workload bundled(Workload first, const Workload& second);

/// The symbols of its graph and of its layouts.
std::vector<Symbol> symbols_of(const Workload& workload);
Workload substituted(Workload workload, const SymbolMap& map);
/// The same at these sizes alone.
inline Workload fixed_at(const Workload& workload, const SizeValues& values) {
  return substituted(workload, fixed_at(values));
}

/// Its graph at its first sample.
inline Graph graph_as_tried(const Workload& workload) {
  return workload.samples.empty() ? workload.graph
                                  : substituted(workload.graph, fixed_at(workload.samples.front()));
}

/// Text that is equal for workloads that compile to the same code: it leaves out names and weights' values.
std::string workload_key(const Workload& workload);

/// A line for people, such as "Conv+Add+Max 1x64x56x56 -> 1x256x56x56".
std::string describe(const Workload& workload);

/// Arithmetic operations that the direct algorithm needs, at the upper ends of any ranges.
int64_t count_flops(const Graph& graph);

}  // namespace tilewright
