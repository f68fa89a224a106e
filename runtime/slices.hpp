// A long launch runs in slices, so that a phone's screen gets a turn between them.
#pragma once

#include "runtime/gpu.hpp"

namespace tilewright {

/// One of a step's launches on a GPU.
struct SlicedLaunch {
  size_t step = 0, launch = 0;
  /// All its work-groups at the present sizes, and the most that are queued at a time.
  Groups groups = {1, 1, 1}, slice = groups;

  /// Finds the slice that runs within the limit. It runs the kernel on whatever its buffers hold.
  void fit(Gpu& gpu, double max_milliseconds);
  /// Returns the number of slices that it queued.
  int64_t enqueue(Gpu& gpu) const;
};

}  // namespace tilewright
