// Qualcomm Adreno. Activations and weights lie in RGBA images, so that threads share them through the texture
// cache and the sampler's border supplies the zeros of padding.
#pragma once

#include "schedules/common/scheme.hpp"

namespace tilewright::schedules::adreno {

ScheduleLibrary library();

}  // namespace tilewright::schedules::adreno
