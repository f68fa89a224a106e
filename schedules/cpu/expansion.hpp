#pragma once

#include "schedules/common/contractions.hpp"

namespace tilewright::schedules {

/// For a 1x1 convolution and the depthwise one that reads it, as at the start of an inverted residual block.
/// The tensor between them is the block's largest, and one kernel keeps just a few lines of it.
Candidates expansion_schedules(const Problem& problem, const Node& pointwise,
                               const ContractionTemplate& products);

}  // namespace tilewright::schedules
