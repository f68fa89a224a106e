// The schedules that every library has, for everything but contractions.
#pragma once

#include "schedules/common/problem.hpp"

namespace tilewright::schedules {

/// Any expression of elementwise and data-movement nodes.
Schedule map_schedule(const Problem& problem);
/// Pooling and depthwise convolution, with `pixels` outputs an item by default.
Schedule window_schedule(const Problem& problem, int pixels);
/// The same nest as a vendor's library runs it. Pools take one pixel an item unless `pools_in_runs`.
struct WindowStyle {
  Library library;
  const char* summary;
  int lanes, group_size, pixels;
  bool pools_in_runs = false;
};
Schedule window_schedule(const Problem& problem, const WindowStyle& style);
Schedule row_schedule(const Problem& problem);
/// A contraction with no tiling or packing, for opt levels 0 and 1.
Schedule plain_schedule(const Problem& problem);

/// The knobs "PREFIXlanes" and "PREFIXgrain" of a Spread over `columns`.
std::vector<Knob> spread_knobs(const std::string& prefix, const Target& target, int element_bytes,
                               int columns);

}  // namespace tilewright::schedules
