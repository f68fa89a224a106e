// Threads do not survive a fork, and neither does an OpenCL driver that has been started.
#pragma once

#include <unistd.h>

#include <string_view>

namespace tilewright {

/// Remembers the process that made it.
class ProcessMark {
 public:
  bool has_forked() const { return getpid() != process_; }

 private:
  pid_t process_ = getpid();
};

inline constexpr std::string_view kUseSpawn =
    "start child processes with spawn, as in multiprocessing.get_context(\"spawn\"), or fork first";

}  // namespace tilewright
