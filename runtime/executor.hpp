// Runs and times a package's steps. Session adds named inputs and outputs, and locking.
#pragma once

#include <optional>
#include <vector>

#include "runtime/native/library.hpp"
#include "runtime/opencl/kernels.hpp"
#include "runtime/session.hpp"
#include "runtime/storage.hpp"

namespace tilewright {

class Executor {
 public:
  Executor(Package package, const SessionOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { abandon(); }

  const Package& package() const { return package_; }
  const std::optional<DeviceProfile>& device() const { return device_; }
  int threads() const { return threads_; }
  Storage& storage() { return *storage_; }
  /// Null if the package uses no OpenCL.
  opencl::Queue* queue() { return queue_ ? &*queue_ : nullptr; }

  /// As Storage::replace. The kernels are told before their next launch, so that this cannot fail halfway.
  void replace(BufferId buffer, void* address_or_memory);
  /// Runs a step, or just queues it if it is on the device. Returns the number of launches that it queued.
  int64_t start(size_t step);
  void finish();
  /// After a failure: waits until the device has let go of the caller's memory.
  void abandon() noexcept;

  /// Runs steps in the given order, and returns the milliseconds of each.
  std::vector<double> time(const std::vector<size_t>& steps, int64_t evict_bytes = 0);

 private:
  struct NativeLaunch {
    NativeEntry entry = nullptr;
    std::vector<void*> arguments;
  };

  void open_device(const SessionOptions& options);
  void set_arguments();
  int64_t start_kernel(size_t step);
  void run_native(const NativeLaunch& native, const Launch& launch);
  void interpret_step(const Step& step);
  bool is_on_device(size_t step) const;
  std::vector<double> time_on_cold_weights(size_t step, size_t repeats, int64_t evict_bytes);
  std::vector<double> time_by_wall_clock(const std::vector<size_t>& steps);

  Package package_;
  std::optional<DeviceProfile> device_;
  int threads_ = 1;
  std::optional<opencl::Queue> queue_;
  std::optional<Storage> storage_;
  std::optional<opencl::Kernels> kernels_;
  std::optional<NativeLibrary> library_;
  std::optional<ThreadPool> pool_;
  /// By step, then by launch.
  std::vector<std::vector<NativeLaunch>> native_launches_;
  bool arguments_are_set_ = false;
  /// Kept from one timing to the next, as mapping it takes longer than most of them.
  std::shared_ptr<std::byte> weight_copies_;
  int64_t weight_copies_bytes_ = 0;
  /// The first and last step with launches queued since the last `finish`.
  std::optional<std::pair<size_t, size_t>> queued_;
};

}  // namespace tilewright
