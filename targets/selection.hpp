// The choice of a schedule and a config for a workload.
#pragma once

#include <functional>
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
/// Nothing is lowered.
std::optional<std::string> find_violation(const Workload& workload, const Target& target,
                                          const Choice& choice);

/// What the schedule's own model of the machine expects a choice to take, or nothing if it cannot run here.
/// It is what ranks the defaults: rough, but a useful prior. Schedules without a model give 0. The function
/// takes microseconds, and refers to the workload and the target.
std::function<std::optional<double>(const Choice&)> estimator(const Workload& workload, const Target& target);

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

struct Selection {
  /// Nothing if the target cannot take the workload.
  std::optional<Choice> choice;
  /// The target's own library, or the generic one where none of its schedules qualifies.
  Library library = Library::Reference;
  bool tuned = false;
  std::string reason;
};

/// The choice that `choices` gives, if there is one and it can run here, and otherwise the default.
Selection select_schedule(const Workload& workload, const Target& target, ChoiceSource* choices);

/// This very choice. One that cannot run here is an InputError.
Selection select_choice(const Workload& workload, const Target& target, const Choice& choice);

}  // namespace tilewright
