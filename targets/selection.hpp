// The choice of a schedule and a config for a workload.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/workload.hpp"
#include "schedules/knobs.hpp"
#include "schedules/target.hpp"

namespace tilewright {

/// Raised when lowering changes enough to make tuning records stale.
inline constexpr int kEmitterVersion = 1;

/// The schedules that qualify for the workload on this target, with the default one first.
std::vector<SearchSpace> search_spaces(const Workload& workload, const Target& target);

/// Why the choice cannot run here (a device limit, an unknown schedule or knob value), or nothing if it can.
/// Takes microseconds: nothing is lowered.
std::optional<std::string> find_violation(const Workload& workload, const Target& target,
                                          const Choice& choice);

/// Where tuned configs come from.
class ChoiceSource {
 public:
  struct Answer {
    std::optional<Choice> choice;
    /// Added to the kernel's reason, such as why a record was passed over.
    std::string note;
  };

  virtual ~ChoiceSource() = default;
  /// Called from one thread at a time.
  virtual Answer find(const Workload& workload, const Target& target) = 0;
};

}  // namespace tilewright
