// Which stages of a user's operator get a kernel, and which are computed within another's.
#pragma once

#include <set>

#include "ops/te/operator.hpp"

namespace tilewright::schedules::custom {

/// The stages of one kernel.
struct Chain {
  /// The stage whose loops it runs.
  const te::Stage* head = nullptr;
  /// Elementwise stages, each of which is the only reader of the one before, at its own coordinates.
  std::vector<const te::Stage*> epilogue;
  /// The operations of one step, with those of what is inlined.
  int64_t weight = 0;

  const te::Stage& stored() const { return epilogue.empty() ? *head : *epilogue.back(); }
};

struct Partition {
  /// In an order in which they can run.
  std::vector<Chain> chains;
  std::set<const te::Stage*> inlined;
};

/// Follows the directives, and decides for the stages that have none. Inlining too much is an InputError.
Partition partition(const te::Operator& op, std::span<const te::Directive> directives);

}  // namespace tilewright::schedules::custom
