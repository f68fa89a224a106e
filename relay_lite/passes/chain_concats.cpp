#include <algorithm>
#include <map>

#include <utility>
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {

Graph chain_concats(const Graph& graph) {
  Rewriter rewriter(graph);
  // The latest Concat along each axis that starts with each value.
  std::map<std::pair<ValueId, int64_t>, const Node*> latest;
  for (Node node : graph.nodes()) {
    const auto* concat = std::get_if<ops::Concat>(&node.op);
    if (concat != nullptr && node.inputs.size() > 1) {
      const Node* earlier = std::exchange(latest[{node.inputs[0], concat->axis}],
                                          &graph.nodes()[graph.value(node.outputs[0]).producer]);
      if (earlier != nullptr && earlier->inputs.size() < node.inputs.size() &&
          std::equal(earlier->inputs.begin(), earlier->inputs.end(), node.inputs.begin())) {
        node.inputs.erase(node.inputs.begin() + 1, node.inputs.begin() + std::ssize(earlier->inputs));
        node.inputs[0] = earlier->outputs[0];
      }
    }
    rewriter.copy(node);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
