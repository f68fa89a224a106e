// The schedules that every library has, for everything but contractions.
#pragma once

#include "schedules/common/items.hpp"

namespace tilewright::schedules {

/// Any expression of elementwise and data-movement nodes.
Schedule map_schedule(const Problem& problem);
/// Pooling and depthwise convolution, with `pixels` outputs an item by default.
Schedule window_schedule(const Problem& problem, int pixels);
/// The same nest, with a vendor's default.
Schedule window_schedule(const Problem& problem, Library library, const char* summary, const Spread& wanted);
Schedule row_schedule(const Problem& problem);
Spread default_row_spread(const ir::Rows& rows, const Target& target);
/// A contraction with no tiling or packing, for opt levels 0 and 1.
Schedule plain_schedule(const Problem& problem);

}  // namespace tilewright::schedules
