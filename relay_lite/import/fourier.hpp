// Fourier transforms as matrix products, which suits the short frames of audio front ends.
#pragma once

#include "relay_lite/builder.hpp"

namespace tilewright::importers {

/// The first `bins` bins of the `length`-point transform of x [..., samples, 1 or 2], as [..., bins, 2]. The
/// last axis holds real and imaginary parts. An inverse transform is not scaled.
Term fourier_transform(Term x, int64_t length, int64_t bins, bool inverse = false);

}  // namespace tilewright::importers
