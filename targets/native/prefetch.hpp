// Turns the marks of ir::with_prefetch into prefetch instructions.
#pragma once

#include "targets/lower.hpp"

namespace tilewright::targets {

/// Unrolling has repeated each mark across a register tile, so only the first in a loop's body counts.
Stmt lower_prefetches(const Stmt& body);

}  // namespace tilewright::targets
