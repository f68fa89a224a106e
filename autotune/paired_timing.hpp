// The tuned model against the earlier one, timed in turn so that a change in the machine's speed touches
// both.
#pragma once

#include <span>
#include <vector>

#include "rpc/trial.hpp"

namespace tilewright {

struct PairedTiming {
  struct Round {
    Measurement earlier, tuned;

    double ratio() const { return tuned.milliseconds / earlier.milliseconds; }
  };

  /// The tuned model's latest, which is its failure if it had one.
  Measurement last;
  std::vector<Round> rounds;

  // These two need a round.

  double worst_ratio() const;
  /// By the ratio of its times; of two, the one that is less kind to the tuned model.
  const Round& median_round() const;

  /// Whether the rounds' profiles fail to show that these steps got faster. Without profiles they refute
  /// nothing.
  bool refutes(std::span<const size_t> steps) const;
};

}  // namespace tilewright
