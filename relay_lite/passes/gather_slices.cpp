#include <algorithm>

#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// Adds the places along `axis` that a slice takes of `source`. False unless it is one, and takes all of the
/// other axes.
bool add_places(const Graph& graph, ValueId part, ValueId source, int64_t axis,
                std::vector<int32_t>& places) {
  const int producer = graph.value(part).producer;
  const auto* slice = producer < 0 ? nullptr : std::get_if<ops::Slice>(&graph.nodes()[producer].op);
  if (slice == nullptr || graph.nodes()[producer].inputs[0] != source) return false;
  const Sizes whole = graph.type(source).sizes(), own = graph.type(part).sizes();
  for (int64_t other = 0; other < std::ssize(whole); ++other) {
    if (other != axis && (own[other] != whole[other] || slice->steps[other] != 1)) return false;
  }
  if (!whole[axis].is_fixed() || !own[axis].is_fixed() || !slice->starts[axis].is_fixed()) return false;
  for (int64_t index = 0; index < own[axis].fixed(); ++index)
    places.push_back(static_cast<int32_t>(slice->starts[axis].fixed() + index * slice->steps[axis]));
  return true;
}

}  // namespace

Graph gather_slices(const Graph& graph) {
  constexpr int64_t kLongestTable = 4096;
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const auto* concat = std::get_if<ops::Concat>(&node.op);
    const int first = concat == nullptr ? -1 : graph.value(node.inputs[0]).producer;
    // Along the last axis a gather would load lane by lane.
    if (first < 0 || !is_any_of<ops::Slice>(graph.nodes()[first].op) ||
        !graph.type(node.outputs[0]).is_bounded() || concat->axis + 1 == graph.type(node.outputs[0]).rank() ||
        graph.type(node.outputs[0]).size(concat->axis).most() > kLongestTable) {
      rewriter.copy(node);
      continue;
    }
    const ValueId source = graph.nodes()[first].inputs[0];
    std::vector<int32_t> places;
    if (!std::ranges::all_of(node.inputs, [&](ValueId part) {
          return add_places(graph, part, source, concat->axis, places);
        })) {
      rewriter.copy(node);
      continue;
    }
    std::vector<Layer> layers;
    for (const ValueId part : node.inputs)
      std::ranges::copy(graph.nodes()[graph.value(part).producer].layers, std::back_inserter(layers));
    std::ranges::copy(node.layers, std::back_inserter(layers));
    const ValueId table = rewriter.result.add_constant(Tensor::from<int32_t>({std::ssize(places)}, places));
    rewriter.replace(node.outputs[0], rewriter.result.add_node(ops::Gather{concat->axis, true},
                                                               {rewriter.mapped(source), table}, layers)[0]);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
