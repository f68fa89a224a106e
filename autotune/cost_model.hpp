// Guesses which configs are fast, from the trials so far.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "schedules/knobs.hpp"

namespace tilewright {

using Features = std::vector<float>;

/// Describes a config of one schedule. It knows no knob's meaning, so it offers the trees what they cannot
/// form themselves: products and ratios of knobs (tile areas, thread counts), each knob against its default,
/// which carries over between workloads, and how evenly the knobs divide the output. `promise` is its speed
/// against the default's, by the schedule's own estimate.
Features features_of(const SearchSpace& space, const Config& config, std::span<const int64_t> extents,
                     double promise);

/// Gradient-boosted trees, from XGBoost. All rows must have the same length.
class CostModel {
 public:
  /// A score is a config's speed as a share of the best one's, and 0 for a config that failed.
  CostModel(std::span<const Features> rows, std::span<const float> scores);

  std::vector<float> predict(std::span<const Features> rows) const;

 private:
  std::unique_ptr<void, int (*)(void*)> booster_;
};

}  // namespace tilewright
