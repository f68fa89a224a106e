// The memory behind a package's buffers, on the host and on the device.
#pragma once

#include <optional>
#include <vector>

#include "runtime/opencl/queue.hpp"
#include "runtime/package.hpp"

namespace tilewright {

/// Its DeviceErrors name the buffer, by a kernel that uses it.
class Storage {
 public:
  /// Allocates the pools and uploads the constants. `queue` may be null if no buffer is on the device.
  /// With `guarded`, no two buffers share memory, and each but an image has a guard zone on either side.
  Storage(const Package& package, opencl::Queue* queue, bool guarded);

  std::byte* host_address(BufferId buffer) const { return slots_[buffer].address; }
  cl_mem device_memory(BufferId buffer) const { return slots_[buffer].memory; }
  /// Puts the caller's memory in a buffer's place; null brings its own back.
  void replace(BufferId buffer, void* address_or_memory);

  Tensor read(const View& view);
  /// Without `wait`, the tensor must stay as it is until the queue is finished.
  void write(const View& view, const Tensor& tensor, bool wait = true);
  /// Copies a whole buffer between the host and the device.
  void transfer(BufferId from, BufferId to);

  /// Fills the buffers that are not constants: with poison if guarded, else with zeros.
  void reset();
  /// Guarded only.
  bool guards_are_intact(BufferId buffer);

 private:
  /// One host block, cl_mem buffer or image.
  struct Allocation {
    Memory memory = Memory::Host;
    int64_t bytes = 0;
    /// Not empty for an image.
    opencl::Region region;
    DType dtype = DType::Float32;
    bool is_constant = false;
    std::shared_ptr<std::byte> host;
    opencl::Handle<cl_mem> device;
  };

  struct Slot {
    /// The buffer, less a device constant's values, which need not stay on the host.
    Buffer buffer;
    std::optional<size_t> allocation;
    int64_t offset = 0;
    /// The part of a guarded device allocation that lies between the zones.
    opencl::Handle<cl_mem> window;
    std::byte* address = nullptr;
    cl_mem memory = nullptr;
    /// The value of a dynamic buffer.
    Tensor dynamic;
  };

  template <typename Function>
  auto on_behalf_of(BufferId buffer, Function function) const;
  void plan();
  void prepare(BufferId buffer);
  /// Fills one buffer and its guard zones with poison, or restores a constant's zones.
  void poison(BufferId buffer);
  void allocate(Allocation& allocation);
  void place(Slot& slot);
  void fill(const Allocation& allocation, uint32_t word);
  /// The byte ranges of a slot's allocation, as (offset, size), that are guard zones.
  std::vector<std::pair<int64_t, int64_t>> guard_zones(const Slot& slot) const;
  void upload(const Slot& slot, std::span<const std::byte> bytes);
  void download(const Slot& slot, std::span<std::byte> bytes);

  const Package& package_;
  opencl::Queue* queue_;
  bool guarded_;
  std::vector<Allocation> allocations_;
  std::vector<Slot> slots_;
};

/// True if the view's bytes in its buffer are just those of a Tensor, from the view's offset on.
bool is_contiguous(const View& view);

}  // namespace tilewright
