// Interpolation at positions that the data gives, as a weighted sum of gathers.
#pragma once

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers {

/// One neighbour of each sampled position: an int32 index that is always in range, and its weight.
struct Tap {
  Term index, weight;
  /// False where the neighbour lies outside, and so counts as zero whatever is at `index`. Absent if none
  /// can.
  Term inside;
};

using Taps = std::vector<Tap>;

enum class Border { Zeros, Clamp, Reflect };

/// A whole position as an int32 index, moved into range.
Term clamped_index(Term position, int64_t extent);

/// The taps of two axes together, with indices into the flattened pair.
Taps combined(const Taps& outer, const Taps& inner, int64_t inner_extent);

/// The tap's share of a sample, given the elements at its index. `trailing` axes follow those of the tap.
Term weighted(Term elements, const Tap& tap, int64_t trailing = 0);

/// Samples x [N, C, spatial...] at one [N, 1, P] tensor of positions per spatial axis, giving [N, C, P].
Term sample(Term x, const Terms& positions, Interpolation interpolation, Border border,
            bool align_corners = false);

}  // namespace tilewright::importers
