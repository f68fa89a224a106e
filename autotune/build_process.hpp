// Generates candidates in a spawned process, where a crash or a hang in the compiler costs one trial and no
// more.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "autotune/record.hpp"
#include "relay_lite/pipeline.hpp"
#include "rpc/worker.hpp"

namespace tilewright {

struct Built {
  TrialStatus status = TrialStatus::Ok;
  std::string detail;
  /// Null unless the status is Ok.
  std::shared_ptr<const Package> package;
};

/// The process starts when it is first needed, and again after a crash or a time-out.
class BuildProcess {
 public:
  /// `program` calls `serve_builds` when it is given kWorkerArgument. Empty for the installed `tilewright`.
  explicit BuildProcess(const std::filesystem::path& program);

  /// As build_workload. The timeout is by a ProcessClock. Gives nothing once `is_wanted` is false.
  std::optional<Built> build(const Workload& workload, const Target& target, const Choice& choice,
                             double timeout_seconds, const std::function<bool()>& is_wanted);

 private:
  WorkerProcess process_;
};

/// The main function of that process.
[[noreturn]] void serve_builds(
    const std::function<Package(const Workload&, const Target&, const Choice&)>& build = build_workload);

}  // namespace tilewright
