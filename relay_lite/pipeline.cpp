#include "relay_lite/pipeline.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/interpreter.hpp"
#include "relay_lite/generation.hpp"
#include "relay_lite/passes/memory_plan.hpp"
#include "relay_lite/passes/share_kernels.hpp"
#include "relay_lite/placement.hpp"

namespace tilewright {

Package build_package(const Graph& graph, std::span<const Target> targets, ChoiceSource* choices,
                      const Reporter& reporter) {
  if (targets.empty()) throw InputError("there is no target to compile for");
  std::vector<Target> widened(targets.begin(), targets.end());
  Package package =
      generate_package(passes::share_kernels(place_graph(graph, widened, choices)), targets, reporter);
  passes::plan_memory(package);
  return package;
}

Package build_workload(const Workload& workload, const Target& target, const Choice& choice) {
  const Selection selection = select_choice(workload, target, choice);
  PlacedGraph placed;
  Entry& entry = placed.entries.emplace_back();
  if (!workload.samples.empty()) entry.preset = workload.samples.front();
  const Graph& graph = workload.graph;
  std::vector<View> inputs;
  for (const Port& input : graph.inputs()) {
    inputs.push_back(
        placed.add_tensor(graph.type(input.value), workload.inputs.at(inputs.size()), memory_of(target)));
    entry.inputs.push_back({input.name, inputs.back()});
  }
  std::vector<View> outputs;
  for (const Port& port : graph.outputs()) {
    outputs.push_back(workload.is_in_place
                          ? inputs.at(0)
                          : placed.add_tensor(graph.type(port.value), workload.output_at(outputs.size()),
                                              memory_of(target)));
    entry.outputs.push_back({port.name, outputs.back()});
  }
  placed.add_kernel({{workload, {}, selection}}, inputs, outputs, target);
  Package package = generate_package(std::move(placed), {&target, 1}, {});
  passes::plan_memory(package);
  return package;
}

Tensor as_stored(const Tensor& tensor, const Layout& layout) {
  ops::Slice distinct{Sizes(tensor.shape().size(), 0), std::vector<int64_t>(tensor.shape().size(), 1),
                      tensor.shape()};
  for (size_t axis = 0; axis < distinct.shape.size(); ++axis) {
    if (layout.strides[axis] == 0) distinct.shape[axis] = min(distinct.shape[axis], 1);
  }
  const std::vector<Tensor> rounded = {tensor.cast(layout.storage).cast(tensor.dtype())};
  if (distinct.shape == Sizes(tensor.shape())) return rounded[0];
  return evaluate(ops::Broadcast{tensor.shape()}, evaluate(distinct, rounded))[0];
}

Workload workload_of(const Step& step) {
  Workload workload{step.graph,       {},          step.outputs.at(0).layout, step.shares_weights,
                    step.is_in_place, step.samples};
  for (const View& input : step.inputs) workload.inputs.push_back(input.layout);
  for (const View& output : std::span(step.outputs).subspan(1))
    workload.other_outputs.push_back(output.layout);
  return workload;
}

}  // namespace tilewright
