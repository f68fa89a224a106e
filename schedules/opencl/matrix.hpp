#pragma once

#include "schedules/common/contractions.hpp"

namespace tilewright::schedules {

/// Products of halves on a device's matrix units, fed straight from global memory.
ContractionTemplate matrix_template();

}  // namespace tilewright::schedules
