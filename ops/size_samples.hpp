// Sizes at which to plan, tune and check a graph that has ranges.
#pragma once

#include "ops/graph.hpp"

namespace tilewright {

/// Finds values for all of a graph's symbols that lie in their ranges and meet its rules.
class SizeSampler {
 public:
  explicit SizeSampler(const Graph& graph);
  /// For those that stand in `types` and in `rules`.
  SizeSampler(std::span<const TensorType> types, std::vector<SizeRule> rules);

  /// The symbols that stand in some extent.
  const std::vector<Symbol>& extents() const { return extents_; }

  /// As near as may be to `wanted`, or to the lower end where that has no value. Those in `held` do not move.
  std::optional<SizeValues> near(const SizeValues& wanted, const SizeValues& held = {}) const;

  /// From the lower ends to the upper, doubling one symbol at a time. It has at least one entry.
  std::vector<SizeValues> ladder() const;
  /// The same for each symbol by itself, with the others at their lower ends.
  std::vector<SizeValues> side_ladders() const;

 private:
  bool mend(size_t rule, SizeValues& values, const SizeValues& held) const;

  std::vector<Symbol> extents_, symbols_;
  std::vector<SizeRule> rules_;
};

}  // namespace tilewright
