// What the graph's passes and the API may ask of the libraries. It needs no Halide.
#pragma once

#include "ir/form.hpp"
#include "ir/workload.hpp"
#include "schedules/knobs.hpp"
#include "schedules/target.hpp"

namespace tilewright::schedules {

/// The form in which the target's library takes an anchor. Nothing for a user's operator that has none, or
/// that runs by its own schedule.
std::optional<ir::Form> library_form(const Graph& graph, const Node& node, const Target& target);

/// The library computes a small depthwise convolution within the 1x1 convolution that reads it, if that has
/// at most this many channels. With more, repeating it would cost more than its trip through memory.
int most_joined_channels(const Target& target);

/// The live extents that decide which config suits a workload.
Sizes deciding_extents(const Workload& workload, const Target& target);

/// The loops of a user's operator, for people. The choice is one that can run on the target.
std::string list_loops(const Workload& workload, const Target& target, const Choice& choice);

}  // namespace tilewright::schedules
