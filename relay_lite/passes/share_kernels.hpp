// Lets kernels that differ only in where their tensors start share one program, as the parts of a long
// concatenation do. The offsets become scalar arguments.
#pragma once

#include "relay_lite/placed_graph.hpp"

namespace tilewright::passes {

PlacedGraph share_kernels(PlacedGraph placed);

}  // namespace tilewright::passes
