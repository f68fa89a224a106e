#include "targets/target_string.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "core/error.hpp"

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
  const auto found = std::ranges::find(kLibraryNames, name);
  if (found == kLibraryNames.end()) return std::nullopt;
  return static_cast<Library>(found - kLibraryNames.begin());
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
  if (const auto triple = entry.take("mtriple")) {
    // Most phones and boards have four fast cores.
    constexpr int kThreadsElsewhere = 4;
    const std::string platform = platform_of(*triple);
    cpu = {.platform = platform, .threads = platform == cpu.platform ? cpu.threads : kThreadsElsewhere};
  }
  if (const auto processor = entry.take("mcpu")) cpu.features = features_of(cpu.platform, *processor);
  if (const auto attributes = entry.take("mattr")) apply_attributes(*attributes, cpu);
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
      if (!target.is_gpu())
        throw InputError("in \"{}\", -device must be mali, adreno or intel_graphics", text);
    }
    target.cpu = target.library == Library::Cpu ? cpu_of(entry) : host_cpu();
    if (options_.threads > 0) target.cpu.threads = options_.threads;
    if (!entry.flags.empty()) {
      throw InputError(
          "the target \"{}\" has an unknown flag -{}: cpu takes -mtriple, -mcpu and -mattr, and opencl takes "
          "-device",
          text, entry.flags.begin()->first);
    }
    if (target.is_gpu()) target.device = device();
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
        const std::string why = why_no_devices();
        reporter_.note(!why.empty() ? fmt::format("OpenCL offers no GPU ({}), so auto uses the CPU.", why)
                       : devices.empty() ? "No OpenCL driver was found, so auto uses the CPU."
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

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> entries;
  std::istringstream parts(std::string(text) + ",");
  for (std::string part; std::getline(parts, part, ',');) {
    if (!entries.empty() && (part.starts_with('+') || part.starts_with('-'))) {
      entries.back() += "," + part;
    } else {
      entries.push_back(part);
    }
  }
  for (std::string& entry : entries) {
    entry.erase(entry.find_last_not_of(' ') + 1);
    entry.erase(0, entry.find_first_not_of(' '));
  }
  return entries;
}

bool names_a_target(const std::string& text) {
  std::string name;
  std::istringstream(lowered(text)) >> name;
  return name == "auto" || library_named(name);
}

std::vector<Target> resolve_targets(std::string_view text, const TargetOptions& options,
                                    const Reporter& reporter) {
  if (options.opt_level < 0 || options.opt_level > 3)
    throw InputError("the opt level is {}: expected 0 to 3", options.opt_level);
  if (options.threads < 0)
    throw InputError("the thread count is {}: expected 1 or more, or 0 for every core", options.threads);
  Resolver resolver(options, reporter);
  std::vector<Target> targets;
  for (const std::string& entry : split_list(text)) {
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

}  // namespace tilewright
