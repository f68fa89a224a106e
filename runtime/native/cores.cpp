#include "runtime/native/cores.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <fstream>

#include "core/parallel.hpp"
#include "runtime/host.hpp"

namespace tilewright {

std::vector<int> fast_among(const std::vector<int64_t>& speeds) {
  if (speeds.empty()) return {};
  const int64_t slowest = std::ranges::min(speeds);
  // Cores of one design may differ by a few percent.
  const auto is_fast = [&](int64_t speed) { return 100 * speed > 110 * slowest; };
  if (slowest <= 0 || std::ranges::count_if(speeds, is_fast) < 2) return {};
  std::vector<int> positions;
  for (int position = 0; position < std::ssize(speeds); ++position) {
    if (is_fast(speeds[position])) positions.push_back(position);
  }
  return positions;
}

std::vector<int> fast_cores() {
  cpu_set_t allowed;
  if (!host_platform().starts_with("arm") || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return {};
  std::vector<int> cores;
  std::vector<int64_t> speeds;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &allowed)) continue;
    cores.push_back(core);
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/", core);
    std::ifstream(folder + "cpu_capacity") >> speeds.emplace_back();
    if (speeds.back() == 0) std::ifstream(folder + "cpufreq/cpuinfo_max_freq") >> speeds.back();
  }
  std::vector<int> fast = fast_among(speeds);
  for (int& core : fast) core = cores[core];
  return fast;
}

int usual_threads() {
  const std::vector<int> fast = fast_cores();
  return fast.empty() ? available_cores() : static_cast<int>(fast.size());
}

void keep_to(const std::vector<int>& cores) {
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int core : cores) CPU_SET(core, &chosen);
  sched_setaffinity(0, sizeof(chosen), &chosen);
}

}  // namespace tilewright
