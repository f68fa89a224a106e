// Contractions on the CPU.
#pragma once

#include "schedules/common/scheme.hpp"

namespace tilewright::schedules::cpu {

/// A tile of rows by vectors of columns stays in registers for the whole reduction, against weights packed in
/// the order in which it reads them. A task is a block of tiles whose operands fit in the second-level cache.
Scheme gemm_scheme();

}  // namespace tilewright::schedules::cpu
