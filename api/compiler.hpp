// Turns CompileOptions into targets, packages and running sessions. The public functions are thin over this.
#pragma once

#include <functional>

#include "accuracy/precision.hpp"
#include "api/tilewright.hpp"
#include "runtime/requirements.hpp"
#include "targets/target_string.hpp"

namespace tilewright {

/// What the targets are wanted for. To run a simulated device's kernels, a real one must be able to stand in.
/// Check is Run in a worker process, which a kernel may crash.
enum class Purpose { Compile, Run, Check };

class Compiler {
 public:
  /// `profile` stands in for CompileOptions::simulate.
  Compiler(std::string_view target, CompileOptions options, Purpose purpose,
           std::optional<DeviceProfile> profile = {});

  /// After `generate`, they hold the layers that PrecisionChoice::Auto kept in fp32.
  const std::vector<Target>& targets() const { return targets_; }
  /// The threads, device and simulated profile with which to run the packages.
  SessionOptions session_options() const;
  /// On the agent, in a worker, or in this process.
  Runner& runner() { return runner_; }
  /// Later packages do without Winograd.
  void forbid_winograd();
  /// Later packages hold their weights as variants can share them.
  void keep_sources();
  bool simulates() const { return profile_.has_value(); }
  /// The precision by whose rules the packages are judged.
  Precision precision() const;

  /// Generates the kernels, with the best tuning records. Builds nothing on a device, unless to choose a
  /// precision.
  Package generate(const Graph& graph);

  /// Generates a package and hands it to `use`, which loads it. Tries again with a lower limit if the driver
  /// allows a built kernel a smaller work-group than it promised, and without the schedule of any kernel that
  /// it refuses. On a real GPU, a default kernel that reports private memory gives way to a smaller one that
  /// does not.
  Package generate_for(const Graph& graph, const std::function<void(const Package&)>& use);
  /// Whether that loads each package itself, before `use` gets it.
  bool asks_the_driver() const;

 private:
  Package build(const Graph& graph, const LayerNames& fp32_layers);
  bool uses_gpu() const;
  /// Fills the program cache from several processes, where the driver builds one program at a time in each.
  void build_in_workers(const Package& package) const;
  /// Returns whether the package must be generated again.
  bool avoid_private_memory(const Package& package);
  bool lower_group_limit(const LimitError& error);
  bool refuse_schedules(const std::vector<size_t>& steps);
  void choose_stand_in(const std::vector<DeviceProfile>& devices);
  void set_device(const DeviceProfile& device);

  CompileOptions options_;
  Runner runner_;
  std::optional<DeviceProfile> profile_;
  /// The whole profile, where a stand-in only helps to choose a precision and the package is for the real
  /// device.
  std::optional<DeviceProfile> shipped_to_;
  std::vector<Target> targets_;
  /// By workload key, the kernels for which no smaller tile helped.
  std::set<std::string> always_private_;
  /// The package that was built last, whose steps a driver's errors refer to.
  Package latest_;
};

}  // namespace tilewright
