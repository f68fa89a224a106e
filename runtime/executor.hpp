// Runs and times a package's steps. Session adds named inputs and outputs, and locking.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/cursor.hpp"
#include "runtime/launcher.hpp"
#include "runtime/native/library.hpp"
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
  Cursor& cursor() { return cursor_; }
  const SizeValues& sizes() const { return sizes_.values(); }
  /// For steps that run by themselves.
  void set_sizes(const SizeValues& values) { sizes_.set(values); }
  Tensor read(const View& view) { return storage_->read(view.at(sizes())); }
  /// Null if the package uses none.
  Gpu* gpu() { return gpu_.get(); }

  /// As Storage::replace. The kernels are told before their next launch, so that this cannot fail halfway.
  void replace(BufferId buffer, void* address_or_memory);
  /// Runs a step, or just queues it if it is on the device. Returns the number of launches that it queued.
  int64_t start(size_t step) { return start(step, false); }
  /// The same, but its launches may be held back for a convoy, until `finish` at the latest.
  void start_in_convoy(size_t step) { start(step, true); }
  void finish();
  /// After a failure: waits until the device has let go of the caller's memory.
  void abandon() noexcept;

  /// In the child of a fork: lets go of the parent's threads, and for the second also starts new ones.
  void forget_threads();
  void restart_threads();

  using NextStep = std::function<std::optional<size_t>()>;
  using Timings = std::vector<std::pair<size_t, double>>;
  /// Runs the steps that `next` gives after `begin`, and returns each with its milliseconds. It may do so
  /// twice.
  Timings time_run(const std::function<void()>& begin, const NextStep& next);
  /// As Session::time_step.
  std::vector<double> time_step(size_t step, size_t repeats, int64_t evict_bytes);

 private:
  struct NativeLaunch {
    NativeEntry entry = nullptr;
    std::vector<void*> arguments;
  };

  /// A launch's sizes in the table.
  struct LaunchSizes {
    SizeTable::Slot groups = 0;
    std::vector<SizeTable::Slot> scalars;
  };

  /// A launch at the present sizes. Its scalars last until the next call.
  Launcher::Request request_for(size_t step, size_t launch);
  bool read_condition(const View& view);
  void fit_slices();
  void set_arguments();
  int64_t start(size_t step, bool may_hold);
  int64_t start_on_device(size_t step, bool may_hold);
  void run_on_host(size_t step);
  void run_native(const NativeLaunch& native, int64_t tasks);
  void interpret_step(const Step& step);
  bool is_on_device(size_t step) const;
  std::vector<double> time_on_cold_weights(size_t step, size_t repeats, int64_t evict_bytes);
  /// Nothing where that clock reads zero.
  std::optional<Timings> time_by_device_clock(const NextStep& next, int64_t evict_bytes);
  std::vector<double> time_by_wall_clock(size_t step, size_t repeats);

  Package package_;
  SizeTable sizes_;
  Cursor cursor_;
  std::optional<DeviceProfile> device_;
  int threads_ = 1;
  std::unique_ptr<Gpu> gpu_;
  std::optional<Storage> storage_;
  std::optional<Launcher> launcher_;
  std::optional<NativeLibrary> library_;
  std::unique_ptr<ThreadPool> pool_;
  /// By step, then by launch.
  std::vector<std::vector<NativeLaunch>> native_launches_;
  std::vector<std::vector<LaunchSizes>> launch_sizes_;
  std::vector<int32_t> scalars_;
  bool arguments_are_set_ = false;
  /// Kept from one timing to the next, as mapping it takes longer than most of them.
  std::shared_ptr<std::byte> weight_copies_;
  int64_t weight_copies_bytes_ = 0;
  /// The first and last step with launches queued since the last `finish`.
  std::optional<std::pair<size_t, size_t>> queued_;
};

}  // namespace tilewright
