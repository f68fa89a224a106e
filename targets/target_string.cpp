#include "targets/target_string.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "runtime/host.hpp"

namespace tilewright {
namespace {

constexpr std::string_view kKnownTargets =
    "auto, cpu, opencl, intel_gen9, mali, adreno or reference (or TVM's llvm, intel_graphics and "
    "\"opencl -device=mali\"), or a comma list of them";

std::string lowered(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

std::optional<Library> library_named(const std::string& name) {
  if (name == "llvm") return Library::Cpu;
  if (name == "intel_graphics") return Library::IntelGen9;
  for (const Library library : {Library::Reference, Library::Cpu, Library::OpenCl, Library::IntelGen9,
                                Library::Mali, Library::Adreno}) {
    if (name == to_string(library)) return library;
  }
  return std::nullopt;
}

/// The features of an x86-64 level, or of a processor that stands for one.
std::vector<std::string> features_of(const std::string& processor) {
  const std::map<std::string, int> counts = {{"x86-64", 0},         {"x86-64-v2", 1},  {"x86-64-v3", 5},
                                             {"core-avx2", 5},      {"haswell", 5},    {"x86-64-v4", 7},
                                             {"skylake-avx512", 7}, {"cascadelake", 7}};
  const auto count = counts.find(processor);
  if (count == counts.end()) {
    throw InputError("unknown -mcpu={}: expected x86-64, x86-64-v2, x86-64-v3 (AVX2) or x86-64-v4 (AVX-512)",
                     processor);
  }
  std::vector<std::string> features = {"sse41", "avx", "avx2", "fma", "f16c", "avx512", "avx512_skylake"};
  features.resize(count->second);
  return features;
}

std::string platform_of(const std::string& triple) {
  const bool arm = triple.starts_with("aarch64-") || triple.starts_with("arm64-");
  if ((!arm && !triple.starts_with("x86_64-")) || triple.find("linux") == std::string::npos) {
    throw InputError(
        "unknown -mtriple={}: expected aarch64-linux-gnu, aarch64-linux-android or x86_64-linux-gnu", triple);
  }
  return fmt::format("{}-64-{}", arm ? "arm" : "x86",
                     triple.find("android") == std::string::npos ? "linux" : "android");
}

/// One entry of a target list.
struct Entry {
  std::string name;
  std::map<std::string, std::string> flags;

  std::optional<std::string> take(const std::string& flag) {
    const auto node = flags.extract(flag);
    return node ? std::optional(node.mapped()) : std::nullopt;
  }
};

Entry parse_entry(const std::string& text) {
  std::istringstream words(lowered(text));
  Entry entry;
  words >> entry.name;
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    if (!word.starts_with('-') || equals == std::string::npos) {
      throw InputError("the target \"{}\" has \"{}\" where a flag such as -device=mali was expected", text,
                       word);
    }
    const size_t start = word.find_first_not_of('-');
    entry.flags[word.substr(start, equals - start)] = word.substr(equals + 1);
  }
  return entry;
}

CpuProfile cpu_of(Entry& entry) {
  CpuProfile cpu = host_cpu();
  if (const auto triple = entry.take("mtriple")) cpu = {.platform = platform_of(*triple)};
  if (const auto processor = entry.take("mcpu")) {
    if (cpu.platform.starts_with("arm"))
      throw InputError("-mcpu names x86-64 levels; aarch64 code always uses NEON");
    cpu.features = features_of(*processor);
  }
  set_vector_unit(cpu);
  return cpu;
}

class Resolver {
 public:
  Resolver(const TargetOptions& options, const Reporter& reporter) : options_(options), reporter_(reporter) {}

  Target resolve(const std::string& text) {
    Entry entry = parse_entry(text);
    Target target{.opt_level = options_.opt_level, .precision = options_.precision};
    target.library = entry.name == "auto" ? automatic() : named(entry.name);
    if (target.library == Library::OpenCl) {
      if (const auto family = entry.take("device")) target.library = named(*family);
      if (!target.uses_opencl())
        throw InputError("in \"{}\", -device must be mali, adreno or intel_graphics", text);
    }
    target.cpu = target.library == Library::Cpu ? cpu_of(entry) : host_cpu();
    target.cpu.threads = options_.threads > 0 ? options_.threads : available_cores();
    if (!entry.flags.empty()) {
      throw InputError(
          "the target \"{}\" has an unknown flag -{}: cpu takes -mtriple and -mcpu, and opencl takes -device",
          text, entry.flags.begin()->first);
    }
    if (target.uses_opencl()) target.device = device();
    return target;
  }

 private:
  static Library named(const std::string& name) {
    if (const auto library = library_named(name)) return *library;
    throw InputError("unknown target \"{}\": expected {}", name, kKnownTargets);
  }

  const DeviceProfile& device() {
    if (!device_) {
      const std::vector<DeviceProfile> devices = list_devices();
      device_ = devices[select_device(devices, options_.device)];
    }
    return *device_;
  }

  Library automatic() {
    if (!device_ && options_.device.empty()) {
      std::vector<DeviceProfile> devices;
      try {
        devices = list_devices();
      } catch (const DeviceError& error) {
        reporter_.note(fmt::format("The OpenCL driver is broken ({}), so auto uses the CPU.", error.what()));
        return Library::Cpu;
      }
      if (std::ranges::find(devices, DeviceKind::Gpu, &DeviceProfile::kind) == devices.end()) {
        reporter_.note(devices.empty() ? "No OpenCL driver was found, so auto uses the CPU."
                                       : "OpenCL offers no GPU, so auto uses the CPU.");
        return Library::Cpu;
      }
    }
    const Library library = library_for(device());
    reporter_.note(fmt::format("auto uses {} on {}.", to_string(library), device().device_name));
    return library;
  }

  const TargetOptions& options_;
  const Reporter& reporter_;
  std::optional<DeviceProfile> device_ = options_.profile;
};

}  // namespace

std::vector<Target> resolve_targets(std::string_view text, const TargetOptions& options,
                                    const Reporter& reporter) {
  if (options.opt_level < 0 || options.opt_level > 3)
    throw InputError("the opt level is {}: expected 0 to 3", options.opt_level);
  if (options.threads < 0)
    throw InputError("the thread count is {}: expected 1 or more, or 0 for every core", options.threads);
  Resolver resolver(options, reporter);
  std::vector<Target> targets;
  std::istringstream entries(std::string(text) + ",");
  for (std::string entry; std::getline(entries, entry, ',');) {
    Target target = resolver.resolve(entry);
    if (std::ranges::find(targets, target.library, &Target::library) == targets.end())
      targets.push_back(std::move(target));
  }
  return targets;
}

std::string target_string(std::span<const Target> targets) {
  std::string text;
  for (const Target& target : targets)
    text += fmt::format("{}{}", text.empty() ? "" : ",", to_string(target.library));
  return text;
}

Library library_for(const DeviceProfile& device) {
  if (device.kind != DeviceKind::Gpu) return Library::OpenCl;
  // Adreno may give its name only in the version, or give just its maker's.
  const std::string words = lowered(fmt::format("{} {} {} {}", device.device_name, device.device_vendor,
                                                device.device_version, device.platform_name));
  const auto mentions = [&](const char* word) { return words.find(word) != std::string::npos; };
  if (mentions("adreno") || mentions("qualcomm")) return Library::Adreno;
  if (mentions("mali") || mentions("immortalis") || lowered(device.device_vendor) == "arm")
    return Library::Mali;
  return mentions("intel") ? Library::IntelGen9 : Library::OpenCl;
}

void set_vector_unit(CpuProfile& cpu) {
  const auto has = [&](const char* feature) {
    return std::ranges::find(cpu.features, feature) != cpu.features.end();
  };
  cpu.vector_bytes = has("avx512_skylake") ? 64 : has("avx") ? 32 : 16;
  cpu.vector_registers = has("avx512_skylake") || cpu.platform.starts_with("arm") ? 32 : 16;
}

CpuProfile host_cpu() {
  CpuProfile cpu{.name = host_processor(), .platform = host_platform(), .features = host_features()};
  cpu.threads = available_cores();
  set_vector_unit(cpu);
  return cpu;
}

}  // namespace tilewright
