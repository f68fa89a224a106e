// Holds an ONNX file to the limits before it is parsed, which takes many times its size in memory.
#pragma once

#include <cstddef>
#include <span>

namespace tilewright::importers::onnx {

/// Throws InputError for too many nodes, or subgraphs nested too deep. Damage is left for the parser to
/// report.
void check_census(std::span<const std::byte> bytes);

}  // namespace tilewright::importers::onnx
