#include "targets/processors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "core/error.hpp"
#include "runtime/host.hpp"
#include "runtime/native/cores.hpp"

namespace tilewright {
namespace {

using Features = std::vector<std::string>;

Features x86_features(const std::string& processor) {
  const std::map<std::string, int> counts = {
      {"x86-64", 0},         {"x86-64-v2", 1},      {"x86-64-v3", 5},       {"core-avx2", 5},
      {"haswell", 5},        {"x86-64-v4", 7},      {"skylake-avx512", 7},  {"cascadelake", 8},
      {"icelake-client", 9}, {"icelake-server", 9}, {"sapphirerapids", 10}, {"znver4", 11},
      {"znver5", 11}};
  const auto count = counts.find(processor);
  if (count == counts.end()) {
    throw InputError(
        "unknown -mcpu={}: expected x86-64, x86-64-v2, x86-64-v3 (AVX2), x86-64-v4 (AVX-512), or with VNNI "
        "cascadelake, icelake-server, sapphirerapids or znver4",
        processor);
  }
  Features features = {"sse41",
                       "avx",
                       "avx2",
                       "fma",
                       "f16c",
                       "avx512",
                       "avx512_skylake",
                       "avx512_vnni",
                       "avx512_cannonlake",
                       "avx512_zen4",
                       "sse4a"};
  features.resize(count->second);
  return features;
}

Features arm_features(const std::string& processor) {
  const Features early = {"generic", "cortex-a35", "cortex-a53", "cortex-a57", "cortex-a72", "cortex-a73"};
  const Features later = {"cortex-a55",  "cortex-a75",  "cortex-a76",  "cortex-a77",  "cortex-a78",
                          "cortex-a78c", "cortex-a510", "cortex-a520", "cortex-a710", "cortex-a715",
                          "cortex-a720", "cortex-a725", "cortex-x1",   "cortex-x2",   "cortex-x3",
                          "cortex-x4",   "cortex-x925", "neoverse-n1", "neoverse-n2", "neoverse-v1",
                          "neoverse-v2", "oryon-1"};
  if (std::ranges::count(early, processor) > 0) return {};
  if (std::ranges::count(later, processor) > 0) return {"arm_fp16", "arm_dot_prod"};
  throw InputError("unknown -mcpu={} for aarch64: expected one of {}, {}", processor, fmt::join(early, ", "),
                   fmt::join(later, ", "));
}

}  // namespace

std::string platform_of(const std::string& triple) {
  const bool arm = triple.starts_with("aarch64-") || triple.starts_with("arm64-");
  if ((!arm && !triple.starts_with("x86_64-")) || triple.find("linux") == std::string::npos) {
    throw InputError(
        "unknown -mtriple={}: expected aarch64-linux-gnu, aarch64-linux-android or x86_64-linux-gnu", triple);
  }
  return fmt::format("{}-64-{}", arm ? "arm" : "x86",
                     triple.find("android") == std::string::npos ? "linux" : "android");
}

Features features_of(const std::string& platform, const std::string& processor) {
  return platform.starts_with("arm") ? arm_features(processor) : x86_features(processor);
}

void apply_attributes(const std::string& attributes, CpuProfile& cpu) {
  if (!cpu.platform.starts_with("arm"))
    throw InputError("-mattr is for aarch64; on x86-64, -mcpu picks the level");
  // Every aarch64 core has NEON, and no kernel uses i8mm.
  const std::map<std::string, std::string> known = {
      {"neon", ""}, {"fullfp16", "arm_fp16"}, {"fp16", "arm_fp16"}, {"dotprod", "arm_dot_prod"},
      {"i8mm", ""}, {"v8.1a", "armv81a"},     {"v8.2a", "armv82a"}};
  std::istringstream words(attributes + ",");
  for (std::string word; std::getline(words, word, ',');) {
    const auto found =
        word.starts_with('+') || word.starts_with('-') ? known.find(word.substr(1)) : known.end();
    if (found == known.end() || word == "-neon") {
      throw InputError(
          "unknown \"{}\" in -mattr: expected +neon, or + or - before fullfp16, dotprod, i8mm, v8.1a or "
          "v8.2a",
          word);
    }
    std::erase(cpu.features, found->second);
    if (word[0] == '+' && !found->second.empty()) cpu.features.push_back(found->second);
  }
}

void set_vector_unit(CpuProfile& cpu) {
  cpu.vector_bytes = cpu.has("avx512_skylake") ? 64 : cpu.has("avx") ? 32 : 16;
  cpu.vector_registers = cpu.has("avx512_skylake") || cpu.platform.starts_with("arm") ? 32 : 16;
}

CpuProfile host_cpu() {
  CpuProfile cpu{.name = host_processor(), .platform = host_platform(), .features = host_features()};
  cpu.threads = usual_threads();
  set_vector_unit(cpu);
  return cpu;
}

}  // namespace tilewright
