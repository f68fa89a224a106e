#include "relay_lite/import/regions.hpp"

#include <algorithm>

namespace tilewright::importers {

Terms joined(Terms front, const Terms& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Region region_of(GraphBuilder& builder, const Terms& results, ValueId first) {
  const Graph& graph = builder.graph();
  Region region;
  std::set<ValueId> seen;
  std::vector<ValueId> pending(results.size());
  std::ranges::transform(results, pending.begin(), &Term::id);
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (graph.value(id).constant || !seen.insert(id).second) continue;
    if (id < first) {
      region.captures.emplace_back(builder, id);
    } else if (const int producer = graph.value(id).producer; producer >= 0) {
      region.nodes.insert(producer);
      pending.insert(pending.end(), graph.nodes()[producer].inputs.begin(),
                     graph.nodes()[producer].inputs.end());
    }
  }
  return region;
}

std::shared_ptr<const Graph> subgraph(const GraphBuilder& builder, const Terms& inputs,
                                      const Terms& outputs) {
  const auto ports = [](const Terms& terms) {
    std::vector<Port> list;
    for (const Term& term : terms) list.push_back({"", term.id()});
    return list;
  };
  return std::make_shared<const Graph>(extract(builder.graph(), ports(inputs), ports(outputs)));
}

Terms convert_trip(const LoopBody& body, Term trip, const Terms& carried) {
  Terms& open = trip.builder().open_loops;
  open.push_back(trip);
  try {
    Terms outputs = body(trip, carried);
    open.pop_back();
    return outputs;
  } catch (const InputError&) {
    open.pop_back();
    throw;
  }
}

}  // namespace tilewright::importers
