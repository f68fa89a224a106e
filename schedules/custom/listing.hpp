// The loops of a user's operator, for people.
#pragma once

#include "ir/workload.hpp"
#include "schedules/knobs.hpp"
#include "schedules/target.hpp"

namespace tilewright::schedules::custom {

/// The workload's anchor is ops::Custom, and the choice is one that can run on the target.
std::string list_loops(const Workload& workload, const Target& target, const Choice& choice);

}  // namespace tilewright::schedules::custom
