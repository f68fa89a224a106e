// Intel Gen9 and its neighbours. A subgroup of 16 threads takes 16 channels, loads by block reads and shares
// by shuffles. A device that cannot pin that width, such as the HD 4600, shares weights through local memory
// instead.
#pragma once

#include "schedules/common/scheme.hpp"

namespace tilewright::schedules::intel_gen9 {

ScheduleLibrary library();

}  // namespace tilewright::schedules::intel_gen9
