// What a kernel's source tells the runtime that builds it.
#pragma once

#include <string_view>

namespace tilewright {

/// Starts a line, and is followed by the number that NVIDIA's compiler is given as its limit.
inline constexpr std::string_view kRegistersLine = "// Registers of a thread: ";

}  // namespace tilewright
