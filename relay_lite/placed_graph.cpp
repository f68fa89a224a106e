#include "relay_lite/placed_graph.hpp"

#include <algorithm>
#include <set>

namespace tilewright {
namespace {

std::vector<Layer> layers_of(const Graph& graph) {
  std::vector<Layer> layers;
  std::set<std::pair<std::string, std::string>> seen;
  for (const Node& node : graph.nodes()) {
    for (const Layer& layer :
         node.layers.empty() ? std::vector<Layer>{{"", op_name(node.op)}} : node.layers) {
      if (seen.emplace(layer.name, layer.type).second) layers.push_back(layer);
    }
  }
  return layers;
}

}  // namespace

View PlacedGraph::add_tensor(const TensorType& type, const Layout& layout, Memory memory) {
  if (!type.is_bounded()) {
    buffers.push_back({Memory::Dynamic, type.dtype});
    return {static_cast<BufferId>(buffers.size()) - 1,
            type,
            {std::vector<int64_t>(type.shape.size(), 0), 0, type.dtype}};
  }
  // An image has whole rows.
  const int64_t row = std::max<int64_t>(4 * layout.image_width, 1);
  buffers.push_back(
      {memory, layout.storage, (capacity_for(type, layout) + row - 1) / row * row, layout.image_width});
  return {static_cast<BufferId>(buffers.size()) - 1, type, layout};
}

View PlacedGraph::add_constant(const Tensor& tensor) {
  View view = add_tensor(tensor.type(), Layout::dense(tensor.type()), Memory::Host);
  buffers.back().constant = tensor.reshaped({tensor.size()});
  return view;
}

void PlacedGraph::add_kernel(const std::vector<Variant>& variants, const std::vector<View>& operands,
                             const std::vector<View>& results, const Target& target) {
  for (int number = 0; number < std::ssize(variants); ++number) {
    const auto& [workload, conditions, selection] = variants[number];
    const Graph& graph = workload.graph;
    kernels.push_back({steps.size(), workload, *selection.choice, &target});
    Step step{StepKind::Kernel,           layers_of(graph),         std::string(to_string(selection.library)),
              selection.choice->schedule, selection.choice->config, selection.tuned,
              selection.reason,           count_flops(graph),       graph};
    for (size_t input = 0; input < operands.size(); ++input)
      step.inputs.push_back(
          {operands[input].buffer, graph.type(graph.inputs()[input].value), workload.inputs[input]});
    for (size_t output = 0; output < results.size(); ++output)
      step.outputs.push_back(
          {results[output].buffer, graph.type(graph.outputs()[output].value), workload.output_at(output)});
    step.conditions = conditions;
    step.variant = number;
    step.samples = workload.samples;
    step.shares_weights = workload.shares_weights;
    step.is_in_place = workload.is_in_place;
    steps.push_back(std::move(step));
  }
}

void PlacedGraph::add_reference(Graph graph, std::vector<View> operands, std::vector<View> results,
                                std::string reason) {
  steps.push_back({StepKind::Reference,
                   layers_of(graph),
                   "reference",
                   "reference",
                   {},
                   false,
                   std::move(reason),
                   count_flops(graph),
                   std::move(graph),
                   std::move(operands),
                   std::move(results)});
}

View PlacedGraph::add_transfer(const View& view, Memory memory) {
  const Buffer source = buffers[view.buffer];
  buffers.push_back(
      {memory, source.dtype, source.elements, memory == Memory::Device ? source.image_width : 0});
  View copy = view;
  copy.buffer = static_cast<BufferId>(buffers.size()) - 1;
  copy.layout.image_width = buffers.back().image_width;
  steps.push_back(
      {.kind = StepKind::Transfer,
       .schedule = "transfer",
       .reason = memory == Memory::Device ? "from the host to the device" : "from the device to the host",
       .inputs = {view},
       .outputs = {copy}});
  return copy;
}

}  // namespace tilewright
