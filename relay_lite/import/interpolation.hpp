// Interpolation at positions that the data gives, as a weighted sum of gathers.
#pragma once

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers {

/// One neighbour of each sampled position: an int32 index that is always in range, and its weight.
struct Tap {
  Term index, weight;
};

using Taps = std::vector<Tap>;

enum class Border { Zeros, Clamp, Reflect };

/// A whole position as an int32 index, moved into range.
Term clamped_index(Term position, int64_t extent);

/// The taps of two axes together, with indices into the flattened pair.
Taps combined(const Taps& outer, const Taps& inner, int64_t inner_extent);

/// Samples x [N, C, spatial...] at one [N, 1, P] tensor of positions per spatial axis, giving [N, C, P].
Term sample(Term x, const Terms& positions, Interpolation interpolation, Border border,
            bool align_corners = false);

}  // namespace tilewright::importers
