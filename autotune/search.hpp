// Decides which config to try next. It builds and times nothing itself.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "schedules/knobs.hpp"

namespace tilewright {

enum class Strategy {
  /// The defaults and similar workloads' best configs, then evolution ranked by a cost model.
  Guided,
  /// Uniform over the schedules and their valid configs: the baseline.
  Random,
};

struct SearchProblem {
  std::vector<SearchSpace> spaces;
  /// See `extents_of`.
  std::vector<int64_t> extents;
  /// The schedule's own rough guess at a choice's time, in any unit: 0 if it has none, and nothing if the
  /// choice is invalid.
  std::function<std::optional<double>(const Choice&)> estimate;
};

/// The best choice known for some other workload.
struct Precedent {
  std::vector<int64_t> extents;
  Choice choice;
};

/// Searches for several workloads at once, so that each learns from the others' trials. The same seed and the
/// same calls give the same proposals.
class Search {
 public:
  Search(std::vector<SearchProblem> problems, std::vector<Precedent> precedents, Strategy strategy,
         uint64_t seed);
  ~Search();

  /// A valid choice that was neither proposed nor observed before, or nothing once there is none left.
  std::optional<Choice> propose(size_t problem);

  /// Keeps a choice from being proposed.
  void exclude(size_t problem, const Choice& choice);

  /// A trial's time, or nothing if it failed. It need not have been proposed.
  void observe(size_t problem, const Choice& choice, std::optional<double> milliseconds);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tilewright
