// A fused workload as several kernels after all, which compete with the single one.
#pragma once

#include "schedules/common/problem.hpp"
#include "schedules/schedule.hpp"

namespace tilewright::schedules {

/// One anchor with the work round it.
struct Stage {
  /// Goes before the names of its knobs.
  std::string prefix;
  const Node* anchor;
  ValueId result;
  /// Of its result in scratch. The last stage's is the workload's own.
  Layout layout;
  /// Nothing if it cannot run so.
  std::function<std::optional<Schedule>(const Problem&)> schedule;
};

/// Gives `whole` the knobs and the functions of the stages. Their estimates rank such schedules among
/// themselves, but are not on the scale of a fused kernel's, so `is_preferred` says which of the two is the
/// default.
std::optional<Schedule> in_stages(const Problem& problem, Schedule whole, const std::vector<Stage>& stages,
                                  bool is_preferred);

}  // namespace tilewright::schedules
