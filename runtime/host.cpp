#include "runtime/host.hpp"

#include <fstream>

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace tilewright {

// On Arm, Linux gives a part number in place of a name, and the cores may be of several kinds.
std::string host_processor() {
  std::ifstream lines("/proc/cpuinfo");
  std::string model, parts;
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string value = line.substr(colon + 2);
    if (line.starts_with("model name") && model.empty()) model = value;
    if (line.starts_with("CPU part") && parts.find(value) == std::string::npos)
      parts += (parts.empty() ? "Arm part " : " and ") + value;
    if (!model.empty() && !host_platform().starts_with("arm")) break;
  }
  return !parts.empty() ? parts : !model.empty() ? model : host_platform();
}

std::string host_platform() {
#if defined(__aarch64__)
  const std::string processor = "arm-64";
#else
  const std::string processor = "x86-64";
#endif
#if defined(__ANDROID__)
  return processor + "-android";
#else
  return processor + "-linux";
#endif
}

std::vector<std::string> host_features() {
  std::vector<std::string> features;
  const auto add = [&](const char* name, bool present) {
    if (present) features.emplace_back(name);
    return present;
  };
#if defined(__aarch64__)
  const auto capabilities = getauxval(AT_HWCAP);
  add("arm_fp16", (capabilities & HWCAP_ASIMDHP) != 0);
  add("arm_dot_prod", (capabilities & HWCAP_ASIMDDP) != 0);
  add("armv81a", (capabilities & HWCAP_ASIMDRDM) != 0);
  add("armv82a", (capabilities & HWCAP_DCPOP) != 0);
#else
  add("sse41", __builtin_cpu_supports("sse4.1"));
  add("avx", __builtin_cpu_supports("avx"));
  add("fma", __builtin_cpu_supports("fma"));
  // Every processor with AVX2 converts halves.
  add("f16c", add("avx2", __builtin_cpu_supports("avx2")));
  add("avx512", __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd"));
  add("avx512_skylake", __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512dq"));
  add("avx512_cannonlake", __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512vbmi"));
  add("avx512_zen4", __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16"));
  add("avx512_vnni", __builtin_cpu_supports("avx512vnni"));
  add("sse4a", __builtin_cpu_supports("sse4a"));
#endif
  return features;
}

}  // namespace tilewright
