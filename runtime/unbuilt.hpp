#pragma once

#include "runtime/session.hpp"

namespace tilewright {

/// The positions of the device programs that a session would have to build, and could then keep for later
/// ones.
std::vector<int> unbuilt_programs(const Package& package, const SessionOptions& options);

}  // namespace tilewright
