// The schedules of a user's operator: its own for the target, or else the generic template.
#pragma once

#include "schedules/common/problem.hpp"

namespace tilewright::schedules::custom {

/// For a workload whose anchor is ops::Custom. If the operator has schedules for the target and none fits the
/// device, that is an InputError: the user asked for them, so nothing else takes their place.
Offers offers(const Problem& problem);

}  // namespace tilewright::schedules::custom
