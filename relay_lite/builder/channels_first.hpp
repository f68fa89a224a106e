// Channels-last models wrap each convolution in two transpositions. Moving the primitives between
// convolutions in front of the one that made their input channels-last lets each pair meet and cancel.
#pragma once

#include "relay_lite/builder.hpp"

namespace tilewright::build {

/// If an input was just transposed to channels-last, applies `op` before that transposition. Otherwise gives
/// an absent term.
Term run_channels_first(const Op& op, const Terms& inputs);

}  // namespace tilewright::build
