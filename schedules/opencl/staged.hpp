// Contractions through local memory.
#pragma once

#include "schedules/common/scheme.hpp"

namespace tilewright::schedules::opencl {

/// Implicit GEMM: step by step, a group copies a block of each operand into local memory, and its threads
/// multiply from there into register tiles.
Scheme staged_scheme();

}  // namespace tilewright::schedules::opencl
