// Corrects a schedule's estimate with a small network, which bench/costs has trained on measured kernels.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "schedules/target.hpp"

namespace tilewright::schedules {

/// What the network is told of a config on a workload: sizes and counts, none of them negative. The first is
/// the schedule's own estimate.
using Traits = std::vector<double>;

Traits traits_of(auto... values) { return {static_cast<double>(values)...}; }

class LearnedCost {
 public:
  /// Null unless one was trained for this template, on a device of the target's kind.
  static const LearnedCost* of(std::string_view name, const Target& target);

  double cycles(const Traits& traits) const;

 private:
  struct Layer {
    /// By input, and then by output.
    std::vector<float> weights, biases;
  };
  std::vector<Layer> layers_;
};

/// A point of a space: for each knob, the position of its value.
using Digits = std::vector<int>;

/// Looks for the point of least cost, from `start` and from a few others. A point that is refused has no
/// cost. The result is the same each time.
Digits descend(std::span<const int> sizes, const Digits& start,
               const std::function<std::optional<double>(const Digits&)>& cost);

}  // namespace tilewright::schedules
