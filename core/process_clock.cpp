#include "core/process_clock.hpp"

#include <filesystem>
#include <fstream>

namespace tilewright {

ProcessClock::ProcessClock(pid_t process) : process_(process), earlier_waits_(read_waits()) {}

std::map<std::string, double> ProcessClock::read_waits() const {
  std::map<std::string, double> waits;
  std::error_code error;
  std::filesystem::directory_iterator thread("/proc/" + std::to_string(process_) + "/task", error);
  for (; !error && thread != std::filesystem::directory_iterator(); thread.increment(error)) {
    double running_ns = 0, waiting_ns = 0;
    if (std::ifstream(thread->path() / "schedstat") >> running_ns >> waiting_ns)
      waits[thread->path().filename().string()] = waiting_ns / 1e9;
  }
  return waits;
}

bool ProcessClock::has_passed(double seconds) const {
  if (wall_seconds() < seconds) return false;
  // Threads wait side by side, so their waits do not add up.
  double longest = 0;
  for (const auto& [thread, wait] : read_waits()) {
    const auto earlier = earlier_waits_.find(thread);
    longest = std::max(longest, wait - (earlier == earlier_waits_.end() ? 0 : earlier->second));
  }
  return wall_seconds() - longest >= seconds;
}

}  // namespace tilewright
