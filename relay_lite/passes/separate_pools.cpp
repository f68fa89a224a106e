#include <numeric>

#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// The comparisons that pay for one more kernel and one more trip of each element through memory.
constexpr int64_t kPassCost = 16;

bool pays(const ops::Pool& pool) {
  const int64_t taps = std::accumulate(pool.window.begin(), pool.window.end(), int64_t{0});
  return pool.kind == ops::PoolKind::Max && pool.window.size() == 2 &&
         element_count(pool.window) > (taps + kPassCost) * pool.sliding.strides[0];
}

ops::Pool along_only(ops::Pool pool, size_t axis) {
  const size_t other = 1 - axis;
  ops::Sliding& sliding = pool.sliding;
  pool.window[other] = sliding.strides[other] = sliding.dilations[other] = 1;
  sliding.pads_begin[other] = sliding.pads_end[other] = pool.overhang[other] = 0;
  return pool;
}

}  // namespace

Graph separate_pools(const Graph& graph) {
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const auto* pool = std::get_if<ops::Pool>(&node.op);
    if (pool == nullptr || !pays(*pool)) {
      rewriter.copy(node);
      continue;
    }
    const std::vector<ValueId> lines =
        rewriter.result.add_node(along_only(*pool, 1), rewriter.mapped(node.inputs), node.layers);
    rewriter.replace(node.outputs[0], rewriter.result.add_node(along_only(*pool, 0), lines, node.layers)[0]);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
