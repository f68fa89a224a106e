// Time limits that a busy machine does not eat up.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "core/timing.hpp"

namespace tilewright {

/// Wall time, less the time that another process has spent waiting for a core. A process that spins or sleeps
/// for ever still runs up any limit. Where the system keeps no such account, this is plain wall time.
class ProcessClock {
 public:
  explicit ProcessClock(pid_t process);

  bool has_passed(double seconds) const;
  double wall_seconds() const { return wall_.milliseconds() / 1e3; }

 private:
  /// In seconds, by thread.
  std::map<std::string, double> read_waits() const;

  pid_t process_;
  std::map<std::string, double> earlier_waits_;
  Stopwatch wall_;
};

}  // namespace tilewright
