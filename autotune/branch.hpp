// What the search has learnt of each schedule.
#pragma once

#include <deque>
#include <limits>
#include <set>

#include "autotune/cost_model.hpp"
#include "autotune/search.hpp"

namespace tilewright::search {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

/// A schedule's first trials, over all workloads, survey its space. The default comes from the estimate, so
/// where that is wrong, a slow default and its slow neighbours say nothing about the rest.
inline constexpr size_t kSurveyTrials = 12;

struct Sample {
  Config config;
  /// kNever for a failure.
  double milliseconds;
};

struct Family;

/// The search within one schedule for one workload.
struct Branch {
  const SearchProblem* problem;
  const SearchSpace* space;
  Family* family;
  double default_estimate;
  std::set<Config> seen;
  /// Fastest first.
  std::vector<Sample> samples;
  /// Trials since its best time last fell by 1%.
  int stalled = 0;
  bool exhausted = false;

  double best() const { return samples.empty() ? kNever : samples.front().milliseconds; }
  /// The config's speed against the default's, by the schedule's estimate; nothing if it is invalid.
  std::optional<double> promise(const Config& config) const {
    const std::optional<double> estimate = problem->estimate({space->schedule, config});
    if (!estimate) return std::nullopt;
    return *estimate > 0 && default_estimate > 0 ? default_estimate / *estimate : 1;
  }
  bool is_new(const Config& config) const { return !seen.contains(config) && promise(config); }
};

/// The branches with the same schedule and knobs. They share a cost model.
struct Family {
  struct Row {
    const Branch* branch;
    Features features;
    double milliseconds;
  };
  std::vector<const Branch*> branches;
  std::deque<Row> rows;
  size_t rows_since_training = 0;
  std::optional<CostModel> model;

  bool is_surveyed() const {
    size_t trials = 0;
    for (const Branch* branch : branches) trials += branch->seen.size();
    return trials >= kSurveyTrials;
  }
};

}  // namespace tilewright::search
