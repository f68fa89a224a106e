// A way to run one workload on one target.
#pragma once

#include <functional>
#include <optional>

#include "ir/kernel.hpp"
#include "ir/workload.hpp"
#include "schedules/knobs.hpp"
#include "schedules/target.hpp"

namespace tilewright::schedules {

/// Why something cannot be used, or nothing if it can.
using Refusal = std::optional<std::string>;

/// Refers to its workload and target, which must outlive it.
struct Schedule {
  std::string name;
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
  std::function<ir::Plan(const Config&)> build;
};

struct Offers {
  std::vector<Schedule> schedules;
  /// Why the others of the library, or the target as a whole, do not qualify.
  std::vector<std::string> refusals;
};

/// The schedules of the target's library and opt level whose requirements the workload and the device meet.
Offers schedules_for(const Workload& workload, const Target& target);

/// Tries every combination of the values in `grid`, and returns the cheapest that is not refused; if all are,
/// the first.
Config cheapest(const std::vector<Knob>& grid, const std::function<Refusal(const Config&)>& refusal,
                const std::function<double(const Config&)>& estimate);

/// A knob with those of `values` that are at most `limit`, and always the first.
Knob knob_up_to(std::string name, std::vector<int64_t> values, int64_t limit);

/// The config nearest to `wishes`, which follow the order of the knobs.
Config nearest_config(const std::vector<Knob>& knobs, const std::vector<int64_t>& wishes);

/// The largest of the knob's values that is at most `wish`, or its smallest.
int64_t at_most(const Knob& knob, int64_t wish);

/// Keeps those values of each knob that `choices` lists under its name. A knob with none left keeps its
/// largest.
std::vector<Knob> narrowed(std::vector<Knob> knobs, const std::vector<Knob>& choices);

/// For a kernel that declares `bytes` of local memory.
Refusal local_memory_refusal(const Target& target, int64_t bytes);

}  // namespace tilewright::schedules
