// From what the user types to the targets that it means on this machine.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/progress.hpp"
#include "targets/processors.hpp"

namespace tilewright {

struct TargetOptions {
  int opt_level = 3;
  Precision precision = Precision::Fp32;
  /// CPU threads; 0 for every core.
  int threads = 0;
  /// An OpenCL device by index or by a part of its name; empty for the best one.
  std::string device;
  /// Compiles for this device, whether or not it is present.
  std::optional<DeviceProfile> profile;
};

/// Resolves a comma list such as "opencl -device=mali,cpu", in order of preference. Notes what `auto` chose.
std::vector<Target> resolve_targets(std::string_view text, const TargetOptions& options,
                                    const Reporter& reporter = {});

/// The libraries of a list, such as "mali,cpu".
std::string target_string(std::span<const Target> targets);

/// The entries of a comma list. The commas of "-mattr=+neon,+dotprod" part none.
std::vector<std::string> split_list(std::string_view text);

/// Whether the text starts with a target's name.
bool names_a_target(const std::string& text);

}  // namespace tilewright
