// Runs a Package.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/progress.hpp"
#include "runtime/package.hpp"

namespace tilewright {

struct SessionOptions {
  /// Threads for native kernels; 0 for as many as the package was scheduled for, up to the cores here.
  int threads = 0;
  /// An OpenCL device by index or by a part of its name. Empty for the one that the package was compiled
  /// for, or else the best that can run it.
  std::string device;
  /// Reports and enforces this device's limits and extensions, as well as those of the one that runs.
  std::optional<DeviceProfile> simulate;
  /// The caller's cl_context, in-order cl_command_queue, or both, to use in place of new ones.
  void* opencl_context = nullptr;
  void* opencl_queue = nullptr;
  /// Where built OpenCL programs and the verdicts of self-tests are kept. Unset for the user's cache folder;
  /// empty for nowhere.
  std::optional<std::filesystem::path> cache_folder;
  /// If not 0, launches that would take longer are split, so that a phone's screen stays alive.
  double max_kernel_ms = 0;
  /// 0 for 32 on phones and integrated GPUs, and 1024 on others.
  int max_launches_in_flight = 0;
  /// For checking kernels: no two buffers share memory, and each starts poisoned, between guard zones.
  bool guarded = false;
  Reporter reporter;
  /// For the random operators. Sessions with one seed draw the same numbers, and each run draws new ones.
  uint64_t seed = 0;
  /// The only variant to try. Empty for the best that this device can run.
  std::string variant;
};

/// Which of a package's variants a session runs, and why.
struct VariantChoice {
  struct PassedOver {
    std::string name, reason;
  };

  /// Both are empty for a package with neither variants nor a self-test.
  std::string name, reason;
  /// The variants that were tried before it, or that the package lists before it.
  std::vector<PassedOver> passed_over;
};

/// All of that in a sentence or two.
std::string to_string(const VariantChoice& choice);

/// Owns its threads, its OpenCL context and its memory. Sessions are created, run and destroyed in any order
/// and on any thread; calls on one session take turns. A device that lacks what the package needs is a
/// LimitError (runtime/requirements.hpp) from the constructor. After a fork, a session on the CPU works in
/// both processes, and OpenCL is a DeviceError in the child.
class Session {
 public:
  explicit Session(Package package, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Takes every input that is not bound. A wrong name, shape or dtype, a size outside its range or a full
  /// state is an InputError, which leaves the states as they were. An empty `entry` is the one in use.
  TensorMap run(const TensorMap& inputs, const std::string& entry = {});
  /// Returns the states, and the random numbers, to their start.
  void reset();
  /// The entry point of the calls that name none. At first, and for an empty name, it is the default.
  void use_entry(const std::string& entry);

  /// `run` in three parts. Inputs keep their values from one `execute` to the next.
  void set_inputs(const TensorMap& inputs);
  /// Returns when the device has finished.
  void execute();
  /// The same for timing. The states keep their sizes and their values, but for what a scatter writes in
  /// place.
  void rehearse();
  TensorMap rehearse(const TensorMap& inputs);
  /// Of the last run.
  TensorMap outputs();

  /// From now on each run reads this input from, or writes this output to, the caller's memory, which holds
  /// the tensor densely and outlives the binding. Kernels use it in place where they can.
  void bind(const std::string& name, std::span<std::byte> host_memory);
  /// The same for a cl_mem buffer of this session's context.
  void bind_opencl(const std::string& name, void* memory);
  /// Says what a bound input holds, if it has a range. It stays so until the next call.
  void set_shape(const std::string& name, const Shape& shape);
  void unbind(const std::string& name);

  /// The variant that runs, less its weights and its kernels' graphs.
  const Package& package() const;
  const VariantChoice& choice() const;
  /// The OpenCL device, or the simulated one; nothing if the package uses none.
  const std::optional<DeviceProfile>& device() const;
  /// The cl_context, or null.
  void* opencl_context() const;
  /// The same as a reference that may outlive the session.
  std::shared_ptr<void> gpu_context() const;
  int threads() const;
  /// For each step, the private memory that the driver reports for its kernels. Mostly that is spilled
  /// registers.
  std::vector<int64_t> private_bytes() const;

  /// Each step's median milliseconds over `runs` whole runs, by the device's clock for OpenCL kernels.
  /// A step in a loop has the sum of its trips, and one that does not run has 0.
  std::vector<double> profile(int runs);

  // One step at a time, for the checker and the tuner. Views are taken at the present sizes.
  /// `execute` in parts: after `begin_run`, run each step that `next_step` gives, until it gives none.
  void begin_run();
  std::optional<size_t> next_step();
  SizeValues sizes();
  /// Takes the place of the package's Entry::preset.
  void set_sizes(const SizeValues& values);
  /// By name, those that a run has used.
  TensorMap states();

  Tensor read(const View& view);
  void write(const View& view, const Tensor& tensor);
  /// Returns when the device has finished.
  void run_step(size_t step);
  /// Runs a step `repeats` times back to back, and returns the milliseconds of each: by the device's clock
  /// for OpenCL kernels, or an equal share of the wall time where that clock reads zero.
  /// Before each OpenCL run, `evict_bytes` of other memory are written, untimed, so that the step finds its
  /// weights out of the cache, as it does in a large model.
  std::vector<double> time_step(size_t step, int repeats, int64_t evict_bytes = 0);
  /// Guarded only: poisons every buffer but the constants and the states again, and mends the guard zones.
  void poison();
  /// Guarded only: the buffers of this step beyond whose ends something has written.
  std::vector<BufferId> overrun_buffers(size_t step);

 private:
  struct State;
  struct StateDeleter {
    void operator()(State* state) const;
  };
  std::unique_ptr<State, StateDeleter> state_;
};

}  // namespace tilewright
