// The primitives that fetch each output element from elsewhere in their inputs.
#pragma once

#include <functional>

#include "ir/indexing.hpp"
#include "ops/graph.hpp"

namespace tilewright::ir {

/// An element of the output of a View or Movement node. `read` gives an element of one of its inputs, and is
/// only ever asked for coordinates in range, whatever the data holds.
Expr moved_element(const Graph& graph, const Node& node, const Coordinates& at,
                   const std::function<Expr(ValueId, const Coordinates&)>& read);

}  // namespace tilewright::ir
