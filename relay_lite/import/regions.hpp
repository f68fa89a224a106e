// Cuts the bodies of branches and loops out of the graph that a builder holds.
#pragma once

#include "relay_lite/import/control_flow.hpp"

namespace tilewright::importers {

Terms joined(Terms front, const Terms& back);

/// What computing some values takes, since the value numbered `first` was added.
struct Region {
  std::set<int> nodes;
  /// The older values that it reads, constants aside.
  Terms captures;
};

Region region_of(GraphBuilder& builder, const Terms& results, ValueId first);
std::shared_ptr<const Graph> subgraph(const GraphBuilder& builder, const Terms& inputs, const Terms& outputs);
/// Converts a loop's body, with the trip among the builder's open loops.
Terms convert_trip(const LoopBody& body, Term trip, const Terms& carried);

}  // namespace tilewright::importers
