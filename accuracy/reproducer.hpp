// One wrong kernel in a file of its own, to check again without the model.
#pragma once

#include <filesystem>

#include "accuracy/checker.hpp"
#include "ir/workload.hpp"
#include "schedules/knobs.hpp"

namespace tilewright {

inline constexpr ArchiveFormat kReproducerFormat{"TWREPRO\n", 1, "reproducer"};

/// What build_workload needs to generate the kernel again, and the inputs on which it went wrong.
struct Reproducer {
  Workload workload;
  Choice choice;
  /// The schedule library.
  std::string target;
  int opt_level = 3;
  Precision precision = Precision::Fp32;
  int threads = 1;
  /// The OpenCL device that it was compiled for.
  std::optional<DeviceProfile> device;
  TensorMap inputs;

  /// Those at which it went wrong, if it has ranges.
  SizeValues sizes() const { return workload.samples.empty() ? SizeValues() : workload.samples.front(); }
};

/// `targets` are those that the package was compiled for.
Reproducer make_reproducer(const Package& package, const WrongKernel& kernel,
                           std::span<const Target> targets);

void save_reproducer(const Reproducer& reproducer, const std::filesystem::path& path);
Reproducer load_reproducer(const std::filesystem::path& path);

}  // namespace tilewright
