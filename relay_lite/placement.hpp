// Gives each group of nodes a target, and each tensor a place in memory.
#pragma once

#include "relay_lite/assembler.hpp"

namespace tilewright {

/// Adds the graph's inputs, steps and outputs to the assembler. A group runs on the first target that has a
/// schedule for it, or else on the reference. From -O1 a view costs no step, and from -O2 the kernels that
/// make the parts of a Concat write them where they belong.
void place_graph(const Graph& graph, std::span<const Target> targets, ChoiceSource* choices,
                 Assembler& assembler);

}  // namespace tilewright
