// A way to run one workload on one target.
#pragma once

#include <functional>
#include <optional>

#include "ir/loops.hpp"
#include "schedules/learned_cost.hpp"
#include "schedules/queries.hpp"

namespace tilewright::schedules {

/// Addresses are int32, and packing and Winograd's scratch are up to four times the tensors that they stand
/// for.
inline constexpr int64_t kMostElements = INT32_MAX / 4;

/// Why something cannot be used, or nothing if it can.
using Refusal = std::optional<std::string>;

/// The default is a schedule of the first standing that has one which fits. Only within a standing are the
/// estimates on one scale.
enum class Standing { Preferred = -1, Usual, Reserve };

/// Refers to its workload and target, which must outlive it.
struct Schedule {
  std::string name;
  /// Raised when the meaning of a config changes, which makes its records stale.
  int version = 1;
  Library library = Library::Cpu;
  /// What it does, for `inspect`.
  std::string summary;
  std::vector<Knob> knobs;
  /// Worked out from the shape and the device. It may still be refused, where no config fits the device.
  std::function<Config()> default_config;
  std::function<Refusal(const Config&)> refusal = [](const Config&) { return Refusal{}; };
  /// Expected cycles. It ranks a workload's schedules, and means nothing across targets.
  std::function<double(const Config&)> estimate = [](const Config&) { return 0.0; };
  std::function<ir::Pipeline(const Config&)> build;
  /// Set where its template can have a LearnedCost.
  std::function<Traits(const Config&)> traits;
  Standing standing = Standing::Usual;
};

struct Candidates {
  std::vector<Schedule> schedules;
  /// Why the others of the library, or the target as a whole, do not qualify.
  std::vector<std::string> refusals;

  const Schedule* find(const std::string& name) const {
    const auto found = std::ranges::find(schedules, name, &Schedule::name);
    return found == schedules.end() ? nullptr : &*found;
  }
};

/// The schedules of the target's library and opt level whose requirements the workload and the device meet.
Candidates schedules_for(const Workload& workload, const Target& target);
/// The loops that one of them writes.
ir::Pipeline build(const Workload& workload, const Target& target, const Choice& choice);

/// For a kernel that declares `bytes` of local memory.
Refusal local_memory_refusal(const Target& target, int64_t bytes);

}  // namespace tilewright::schedules
