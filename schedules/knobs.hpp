// What can be tuned in a schedule.
#pragma once

#include <string>
#include <vector>

#include "runtime/package.hpp"

namespace tilewright {

struct Knob {
  std::string name;
  /// Ascending, so that neighbouring values give similar kernels.
  std::vector<int64_t> values;
};

/// A schedule by name, with a value for each of its knobs.
struct Choice {
  std::string schedule;
  Config config;
  bool operator==(const Choice&) const = default;
};

/// One schedule's options for one workload on one device.
struct SearchSpace {
  std::string schedule;
  /// Raised when the meaning of a config changes, which makes its records stale.
  int version = 1;
  std::vector<Knob> knobs;
  Config default_config;
};

}  // namespace tilewright
