// Branches and loops that the data decides, for the importers whose formats have them.
#pragma once

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers {

/// The number of the next value that the builder makes. All from there on belong to the body that follows.
ValueId next_value(const GraphBuilder& builder);

/// Selects between the results of two branches that were converted since the value `first`, so that both run
/// as kernels. Empty if they differ in type, or if running the branch that is not taken could fail.
std::optional<Terms> select_branch(Term condition, const Terms& chosen, const Terms& others, ValueId first);

/// The same as an If primitive, which runs on the reference.
Terms keep_branches(Term condition, const Terms& chosen, const Terms& others, ValueId first);

/// Gives (whether to go on, the carried values, results to stack...).
using LoopBody = std::function<Terms(Term iteration, const Terms& carried)>;

/// A loop that stands in the plan, so that its body runs as kernels. Empty if it is better unrolled, or if
/// what it carries or stacks has no one bounded type.
std::optional<Terms> plan_loop(Term trip_limit, Term condition, const Terms& initial, const LoopBody& body);

/// Gives (the carried values, results to stack...).
using Recurrence = std::function<Terms(const Size& trip, const Terms& carried)>;

/// What a trip reads of a sequence: one position, without its axis.
inline Term step_of(Term x, int64_t axis, const Size& trip) {
  return squeeze(part_of(x, axis, trip, 1), {axis});
}

/// The last carried values and the stacked results of `trips` trips.
Terms repeat(GraphBuilder& builder, const Size& trips, const Terms& initial, const Recurrence& body);

/// A Loop primitive, which runs on the reference. The body is converted for wider and wider carried types,
/// until it gives what it takes.
Terms keep_loop(Term trip_limit, Term condition, const Terms& initial, const LoopBody& body);

}  // namespace tilewright::importers
