#include "runtime/slices.hpp"

#include <algorithm>

#include "core/timing.hpp"

namespace tilewright {

// The slice doubles from a single work-group, so that not even this search runs far past the limit.
void SlicedLaunch::fit(Gpu& gpu, double max_milliseconds) {
  if (groups[0] * groups[1] * groups[2] <= 1) return;
  const auto has_room = [&] {
    const Stopwatch stopwatch;
    gpu.launch(step, launch, {0, 0, 0}, slice);
    gpu.finish();
    return 2 * stopwatch.milliseconds() <= max_milliseconds;
  };
  for (slice = {1, 1, 1}; slice != groups;) {
    // A first launch can include the driver's own compiling, so a slow one is timed again.
    if (const bool at_once = has_room(); !at_once && !has_room()) break;
    const auto axis = std::ranges::mismatch(slice, groups).in1 - slice.begin();
    slice.at(axis) = std::min(2 * slice.at(axis), groups.at(axis));
  }
}

int64_t SlicedLaunch::enqueue(Gpu& gpu) const {
  int64_t slices = 0;
  for (int64_t z = 0; z < groups[2]; z += slice[2]) {
    for (int64_t y = 0; y < groups[1]; y += slice[1]) {
      for (int64_t x = 0; x < groups[0]; x += slice[0], ++slices)
        gpu.launch(step, launch, {x, y, z},
                   {std::min(slice[0], groups[0] - x), std::min(slice[1], groups[1] - y),
                    std::min(slice[2], groups[2] - z)});
    }
  }
  return slices;
}

}  // namespace tilewright
