// Inputs for checking and timing, where the user gives none.
#pragma once

#include <cstdint>

#include "runtime/package.hpp"

namespace tilewright {

/// Floats from -1 to 1, 8-bit integers over their whole range, and wider ones from 0 to 9, or within the axis
/// that they index. A mask has ones, and zeros in the last quarter of each row. A fixed input has its value.
/// The same seed gives the same tensors everywhere. Without `sizes`, ranges are taken at Reach::Middling.
TensorMap seeded_inputs(const Graph& graph, uint64_t seed = 0, const SizeValues& sizes = {});

/// Where in their ranges the sizes of a run are to lie.
enum class Reach { Least, Small, Middling, Most };

/// Sizes that the graph takes, as near as may be to that. Those between the ends are odd, and differ from
/// each other. `states` holds those that have left their start. Empty if no such sizes were found.
std::optional<SizeValues> sizes_for(const Graph& graph, Reach reach, const TensorMap& states = {});

/// Inputs, with the reference's outputs for them.
struct Example {
  TensorMap inputs, outputs;
};

/// Seeded inputs on which as many of the outputs as possible are finite. Where those above do not do, it
/// tries positive floats, and then also integers that are all 1 or all 0. Throws the reference's InputError
/// if it takes none of them. `states`, by their inputs' names, join the inputs.
Example seeded_example(const Graph& graph, uint64_t seed = 0, const SizeValues& sizes = {},
                       const TensorMap& states = {});

/// A stored package no longer says which inputs index, so its wider integers are all 0. `shapes` picks the
/// sizes of some inputs that have ranges.
TensorMap seeded_inputs(const Entry& entry, uint64_t seed = 0,
                        const std::map<std::string, Shape>& shapes = {});

}  // namespace tilewright
