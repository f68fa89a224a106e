// Resizing between extents that have ranges. Its tables are worked out in each run.
#pragma once

#include "relay_lite/builder.hpp"

namespace tilewright::build {

/// One axis of `resize`, whose `axis.axis` is not negative.
Term resize_live_axis(Term x, ResizedAxis axis, const Resizing& how);

/// floor(extent * scale) as single precision gives it, for every value of the extent.
Size scaled_extent(const Size& extent, double scale);

}  // namespace tilewright::build
