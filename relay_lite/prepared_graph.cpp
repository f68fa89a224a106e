#include "relay_lite/prepared_graph.hpp"

#include <algorithm>

#include "ir/role.hpp"
#include "relay_lite/passes/half_range.hpp"
#include "relay_lite/passes/index_checks.hpp"
#include "relay_lite/passes/passes.hpp"
#include "schedules/queries.hpp"

namespace tilewright {
namespace {

/// A scatter may write a state in place only once nothing can fail, so the indices are worked out first.
void check_first(PreparedGraph& prepared) {
  const Graph& graph = prepared.graph;
  std::vector<bool> is_needed(graph.values().size());
  is_needed[graph.outputs().back().value] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    // It may give a size, on which a node can depend without reading it.
    if (ir::role_of(graph, *node) == ir::Role::Opaque) return;
    if (!is_needed[node->outputs[0]]) continue;
    for (const ValueId input : node->inputs) is_needed[input] = true;
  }
  std::ranges::stable_partition(prepared.groups, [&](const passes::Group& group) {
    return is_needed[graph.nodes()[group.nodes.back()].outputs[0]];
  });
}

std::vector<passes::Group> fuse_for(const Graph& graph, const Target& target) {
  std::vector<passes::Group> groups = passes::fuse(graph, target.opt_level);
  if (target.opt_level < 2) return groups;
  for (const auto join : {passes::join_attention, passes::join_rows, passes::join_concats})
    groups = join(graph, std::move(groups));
  if (target.opt_level < 3) return groups;
  if (!target.is_gpu())
    return target.precision == Precision::Fp32 ? passes::join_expansions(graph, std::move(groups)) : groups;
  return passes::join_prologues(
      graph, passes::join_separable(graph, std::move(groups), schedules::most_joined_channels(target)));
}

}  // namespace

PreparedGraph prepare_graph(const Graph& graph, std::span<const int64_t> checked_inputs,
                            std::span<Target> targets) {
  PreparedGraph prepared{graph};
  // The reference is the oracle, so it gets the graph as it was written.
  const bool is_oracle = targets[0].library == Library::Reference;
  if (!is_oracle) {
    prepared.checks = passes::watch_computed_indices(prepared.graph, checked_inputs);
    prepared.graph = passes::optimize(prepared.graph, targets[0].opt_level, targets[0].is_gpu());
    if (targets[0].is_gpu())
      prepared.graph = passes::split_weights(prepared.graph, targets[0].device.max_alloc);
  }
  if (std::ranges::count(targets, Precision::Fp16, &Target::precision) > 0) {
    const passes::WideValues wide = passes::find_wide_values(prepared.graph);
    for (Target& target : targets) target.fp32_layers.insert(wide.layers.begin(), wide.layers.end());
    prepared.wide = wide.values;
  }
  prepared.groups = is_oracle ? passes::fuse(prepared.graph, 0) : fuse_for(prepared.graph, targets[0]);
  if (!graph.states.empty() && !prepared.checks.empty()) check_first(prepared);
  return prepared;
}

}  // namespace tilewright
