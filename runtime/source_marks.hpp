// What a kernel's source tells the runtime that builds it.
#pragma once

#include <string_view>

namespace tilewright {

/// Starts a line, and is followed by the number that NVIDIA's compiler is given as its limit.
inline constexpr std::string_view kRegistersLine = "// Registers of a thread: ";

/// The first of NVIDIA's compute capabilities with the instructions by which the groups of a convoy wait.
inline constexpr int kConvoyCapability = 7;

}  // namespace tilewright
