// Lowers candidates where a crash or a hang in the compiler costs one trial and no more.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "autotune/record.hpp"

namespace tilewright {

using Deadline = std::chrono::steady_clock::time_point;

struct Lowered {
  TrialStatus status = TrialStatus::Ok;
  std::string detail;
  /// Null unless the status is Ok.
  std::shared_ptr<const Package> package;
};

/// A fork of this process, made when it is first needed and again after each failure. Being a fork, it knows
/// the workloads, and the operators and schedules that the user registered. It dies with the thread that uses
/// it.
class LoweringProcess {
 public:
  using Generator = std::function<Package(size_t task, const Choice& choice)>;

  /// Setting `cancelled` brings any deadline forward to now.
  LoweringProcess(Generator generator, const std::atomic<bool>& cancelled)
      : generator_(std::move(generator)), cancelled_(cancelled) {}
  LoweringProcess(const LoweringProcess&) = delete;
  LoweringProcess& operator=(const LoweringProcess&) = delete;
  ~LoweringProcess() { stop(); }

  /// The timeout is by a ProcessClock. Gives nothing if `end` comes first.
  std::optional<Lowered> lower(size_t task, const Choice& choice, double timeout_seconds, Deadline end);

 private:
  void start();
  /// Returns the child's wait status.
  int stop();

  Generator generator_;
  const std::atomic<bool>& cancelled_;
  pid_t child_ = -1;
  int socket_ = -1;
};

}  // namespace tilewright
