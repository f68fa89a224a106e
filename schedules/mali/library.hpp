// Arm Mali. Local memory is only global memory there, so threads share nothing: each streams weights packed
// for it alone, a cache line at a time, into a register tile sized for its generation.
#pragma once

#include "schedules/common/scheme.hpp"

namespace tilewright::schedules::mali {

ScheduleLibrary library();

}  // namespace tilewright::schedules::mali
