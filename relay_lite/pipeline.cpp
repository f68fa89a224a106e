#include "relay_lite/pipeline.hpp"

#include "core/error.hpp"
#include "relay_lite/assembler.hpp"
#include "relay_lite/passes/index_checks.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/placement.hpp"

namespace tilewright {
Package build_package(const Graph& graph, std::span<const Target> targets, ChoiceSource* choices,
                      const Reporter& reporter) {
  if (targets.empty()) throw InputError("there is no target to compile for");
  Assembler assembler(targets);
  Graph placed = graph;
  std::vector<IndexCheck> index_checks;
  // The reference is the oracle, so it gets the graph as it was written.
  if (targets[0].library != Library::Reference) {
    index_checks = passes::watch_computed_indices(placed);
    placed = passes::optimize(placed, targets[0].opt_level);
  }
  place_graph(placed, targets, choices, assembler);
  const std::vector<int64_t> extents = passes::indexed_extents(graph);
  for (size_t input = 0; input < extents.size(); ++input)
    assembler.package.inputs[input].indexed_extent = extents[input];
  Package package = assembler.finish(reporter);
  if (!index_checks.empty()) {
    package.computed_indices = package.outputs.back().view;
    package.outputs.pop_back();
    package.index_checks = std::move(index_checks);
  }
  return package;
}

Package build_workload(const Workload& workload, const Target& target, const Choice& choice) {
  const Selection selection = select_choice(workload, target, choice);
  Assembler assembler({&target, 1});
  const Graph& graph = workload.graph;
  std::vector<View> inputs;
  for (const Port& input : graph.inputs()) {
    inputs.push_back(
        assembler.add_tensor(graph.type(input.value), workload.inputs.at(inputs.size()), memory_of(target)));
    assembler.package.inputs.push_back({input.name, inputs.back()});
  }
  const Port& port = graph.outputs().at(0);
  const View output = assembler.add_tensor(graph.type(port.value), workload.output, memory_of(target));
  assembler.package.outputs.push_back({port.name, output});
  assembler.add_kernel(graph, inputs, output, target, selection);
  return assembler.finish({});
}

Workload workload_of(const Step& step) {
  Workload workload{step.graph, {}, step.outputs.at(0).layout};
  for (const View& input : step.inputs) workload.inputs.push_back(input.layout);
  return workload;
}

}  // namespace tilewright
