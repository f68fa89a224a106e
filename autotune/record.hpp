// One trial of one config, as the database keeps it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/workload.hpp"
#include "schedules/knobs.hpp"
#include "schedules/target.hpp"

namespace tilewright {

enum class TrialStatus {
  Ok,
  /// Its output differed from the reference's, or it wrote outside its buffers.
  Wrong,
  /// Halide or the driver refused it.
  Failed,
  Crashed,
  TimedOut,
};

/// Such as "ok" or "timed_out".
std::string_view to_string(TrialStatus status);
std::optional<TrialStatus> parse_trial_status(std::string_view name);

/// Where and how kernels run. Times compare only within one setting.
struct Setting {
  std::string library;
  std::string precision;
  /// 0 on an OpenCL device.
  int threads = 0;
  /// Names mislead, so this also holds the device's version and unit count, or the processor's features.
  std::string device;
  std::string driver;

  bool operator==(const Setting&) const = default;
};

Setting setting_of(const Target& target);

struct Record {
  /// See `workload_hash`.
  std::string workload;
  std::string description;
  /// See `extents_of`.
  std::vector<int64_t> extents;
  Setting setting;
  Choice choice;
  int schedule_version = 0;
  int emitter_version = 0;
  TrialStatus status = TrialStatus::Ok;
  /// 0 unless the status is Ok.
  double milliseconds = 0;
  /// What went wrong.
  std::string detail;
  /// Microseconds since 1970.
  int64_t recorded_at = 0;
  /// A tuning run compared this trial with others and chose one, which it recorded anew. So a lucky time
  /// never wins later. The flag is only ever set, which lets databases merge in any order.
  bool superseded = false;

  bool operator==(const Record&) const = default;
};

/// A hash of the workload's key, which covers its layouts.
std::string workload_hash(const Workload& workload);

inline constexpr size_t kExtentCount = 13;

/// The work of one output element, then the last four extents of the output, of the first input, and of the
/// largest other operand. Workloads that are close in these tend to like the same configs.
std::vector<int64_t> extents_of(const Workload& workload);

/// A record of the workload on the target, with the trial's own fields still to be filled in.
Record blank_record(const Workload& workload, const Target& target);

/// Such as "conv_direct tile_x=4 tile_y=8".
std::string to_string(const Choice& choice);

}  // namespace tilewright
