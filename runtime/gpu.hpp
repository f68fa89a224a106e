// Where device kernels run. The rest of the runtime knows a GPU through this alone, and runtime/opencl/ is
// its one implementation.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "runtime/session.hpp"

namespace tilewright {

/// One reference to a buffer or an image. It points to the API's own object, such as a cl_mem.
using GpuMemory = std::shared_ptr<void>;

/// The top left part of an RGBA image, in texels.
struct Region {
  size_t width = 0, height = 0;
};

/// Work-groups along each dimension.
using Groups = std::array<int64_t, 3>;

/// A buffer that belongs to the caller.
struct ForeignBuffer {
  GpuMemory memory;
  size_t bytes = 0;
  /// The buffer that it is, or is a part of.
  const void* root = nullptr;
  /// Whether kernels may read it, and write it. Neither, if it is not aligned for them.
  bool is_readable = false, is_writable = false;
};

/// One device with one in-order queue. Whatever fails is a DeviceError that names the call.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const DeviceProfile& profile() const = 0;
  /// The API's own context, which a later session may share.
  virtual std::shared_ptr<void> context() const = 0;
  /// Throws in the child of a fork, if the API cannot be used there.
  virtual void check_process() const = 0;

  virtual GpuMemory allocate(size_t bytes) = 0;
  /// For an input or an output. A device that shares the host's memory maps it for each `write` and `read`.
  virtual GpuMemory allocate_port(size_t bytes) = 0;
  /// A buffer that is this memory of the host's, or null if the device cannot use it. A `write` of the same
  /// bytes hands them over, and a `read` takes them back.
  virtual GpuMemory borrow(std::span<std::byte> bytes) = 0;
  virtual GpuMemory allocate_image(DType dtype, Region region) = 0;
  /// A buffer that is a part of another. `offset` is a multiple of 4096.
  virtual GpuMemory part_of(void* buffer, size_t offset, size_t bytes) = 0;
  /// Anything but a buffer of this context is an InputError.
  virtual ForeignBuffer adopt(void* buffer) = 0;

  /// Without `wait`, `bytes` must stay as they are until the next `finish`.
  virtual void write(void* buffer, size_t offset, std::span<const std::byte> bytes, bool wait) = 0;
  virtual void read(void* buffer, size_t offset, std::span<std::byte> bytes) = 0;
  virtual void fill(void* buffer, size_t bytes, uint32_t word) = 0;
  virtual void write_image(void* image, Region region, std::span<const std::byte> bytes) = 0;
  virtual void read_image(void* image, Region region, std::span<std::byte> bytes) = 0;

  /// Builds the device programs of a package, which must outlive this. Throws a BuildError, or a LimitError
  /// if a built kernel cannot take its launch.
  virtual void build(const Package& package, const SessionOptions& options) = 0;
  /// For each step, the most bytes of private memory that the driver reports for one of its built kernels.
  virtual std::vector<int64_t> private_bytes() const = 0;
  /// Gives every launch its buffers from `memory`, which has an entry for each BufferId.
  virtual void set_arguments(std::span<void* const> memory) = 0;
  virtual void set_scalar(size_t step, size_t launch, size_t position, int32_t value) = 0;
  /// Queues `count` work-groups of one of a step's launches from `first` on.
  virtual void launch(size_t step, size_t launch, const Groups& first, const Groups& count) = 0;
  /// Whether this device has built that one of the package's convoys, and may run it.
  virtual bool runs_convoy(size_t convoy) const = 0;
  /// `numbers` is the struct that Convoy::program takes.
  virtual void launch_convoy(size_t convoy, std::span<const int32_t> numbers, int64_t groups,
                             int64_t group_size) = 0;
  virtual void finish() = 0;
  /// Waits for what is queued, and ignores failures: for unwinding.
  virtual void abandon() noexcept = 0;

  virtual void start_timing() = 0;
  /// Waits, and returns the milliseconds of each launch since `start_timing`: 0 where the timer does not
  /// work.
  virtual std::vector<double> stop_timing() = 0;
};

/// The device that the options name, or else the best for the package. One that lacks what the package needs
/// is a LimitError.
std::unique_ptr<Gpu> open_gpu(const Package& package, const SessionOptions& options);
/// The device that it would open, with the same errors.
DeviceProfile gpu_for(const Package& package, const SessionOptions& options);

}  // namespace tilewright
