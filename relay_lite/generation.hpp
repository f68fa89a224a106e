// Gives a placed graph its code and its packed constants.
#pragma once

#include "core/progress.hpp"
#include "relay_lite/placed_graph.hpp"

namespace tilewright {

/// Generates each distinct kernel once, on all cores, and stores each distinct constant once. The memory is
/// not planned yet.
Package generate_package(PlacedGraph placed, std::span<const Target> targets, const Reporter& reporter);

}  // namespace tilewright
