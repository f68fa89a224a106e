// For a contraction whose lhs is worked out from the workload's inputs: the ways to do that ahead of the
// loads.
#pragma once

#include "schedules/common/contractions.hpp"

namespace tilewright::schedules {

using WindowKernel = ir::Kernel (*)(const ir::Window&, const Target&);

/// The lhs goes to scratch first, in a kernel of its own. For a depthwise convolution that is `window`'s, if
/// there is one.
Schedule apart_schedule(const Problem& problem, const ContractionTemplate& products, WindowKernel window);

/// For a product of one row on a GPU, as in decoding. Each work-group works the row out into its local
/// memory, which costs less than a launch. Nothing for any other product, or if the row or the template does
/// not suit.
std::optional<Schedule> held_schedule(const Problem& problem, const ContractionTemplate& products);

}  // namespace tilewright::schedules
