// Whether an interpreter was made from the very file that a package was compiled from.
//
// LiteRT does not show a delegate its file, but its tensors' names and constants point into it.
#pragma once

#include "ops/graph.hpp"
#include "runtime/litert/abi.hpp"

namespace tilewright::litert {

/// Where the file starts, if the context is that subgraph of that file. Otherwise null.
const std::byte* find_file(const Context& context, const TfliteOrigin& origin);

/// Whether the context is any subgraph of that file, which starts at `start` if it is still there.
bool lies_in_file(const Context& context, const TfliteOrigin& origin, const std::byte* start);

}  // namespace tilewright::litert
