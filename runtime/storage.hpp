// The memory behind a package's buffers, on the host and on the device.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/gpu.hpp"

namespace tilewright {

/// Its DeviceErrors name the buffer, by a kernel that uses it.
class Storage {
 public:
  /// Allocates the pools and uploads the constants. `gpu` may be null if no buffer is on the device.
  /// With `guarded`, no two buffers share memory, and each but an image has a guard zone on either side.
  Storage(const Package& package, Gpu* gpu, bool guarded);

  std::byte* host_address(BufferId buffer) const { return slots_[buffer].address; }
  /// By BufferId, with null for those on the host.
  std::vector<void*> device_memories() const;
  /// Puts the caller's memory in a buffer's place; null brings its own back.
  void replace(BufferId buffer, void* address_or_memory);

  // These take views at a run's sizes.
  Tensor read(const View& view);
  /// Without `wait`, the tensor must stay as it is until the queue is finished.
  void write(const View& view, const Tensor& tensor, bool wait = true);
  /// Copies a buffer between the host and the device, as far as the view reaches.
  void transfer(const View& from, BufferId to);

  /// Fills the buffers that are neither constants nor states: with poison if guarded, else with zeros.
  void reset();
  /// Guarded only.
  bool guards_are_intact(BufferId buffer);

 private:
  /// One host block, device buffer or image.
  struct Allocation {
    Memory memory = Memory::Host;
    int64_t bytes = 0;
    /// Not empty for an image.
    Region region;
    DType dtype = DType::Float32;
    bool is_constant = false;
    /// Whether an input or an output lies in it.
    bool has_port = false;
    bool is_state = false;
    std::shared_ptr<std::byte> host;
    GpuMemory device;
    /// Whether kernels see it only through parts. For each launch that takes the whole of a buffer, NVIDIA's
    /// driver goes through all the parts that it has.
    bool has_windows = false;
    /// By offset and size.
    std::map<std::pair<int64_t, int64_t>, GpuMemory> windows;
  };

  struct Slot {
    /// The buffer, less a device constant's values, which need not stay on the host.
    Buffer buffer;
    std::optional<size_t> allocation;
    int64_t offset = 0;
    /// Its part of a device allocation: of a pool, or between the guard zones.
    void* window = nullptr;
    std::byte* address = nullptr;
    void* memory = nullptr;
    /// The value of a dynamic buffer.
    Tensor dynamic;
  };

  template <typename Function>
  auto on_behalf_of(BufferId buffer, Function function) const;
  void plan();
  void prepare(BufferId buffer);
  /// Leaves the buffer with its constant, and with no recipe.
  void follow_recipe(Buffer& buffer) const;
  /// Fills one buffer and its guard zones with poison, or restores a constant's zones.
  void poison(BufferId buffer);
  void allocate(Allocation& allocation);
  void place(Slot& slot);
  void fill(const Allocation& allocation, uint32_t word);
  /// The byte ranges of a slot's allocation, as (offset, size), that are guard zones.
  std::vector<std::pair<int64_t, int64_t>> guard_zones(const Slot& slot) const;
  /// The bytes from the start of the buffer to the view's end. An image is copied whole.
  size_t reach_of(const View& view) const;
  void upload(const Slot& slot, std::span<const std::byte> bytes);
  void download(const Slot& slot, std::span<std::byte> bytes);

  const Package& package_;
  Gpu* gpu_;
  bool guarded_;
  std::vector<Allocation> allocations_;
  std::vector<Slot> slots_;
};

/// True if the view's bytes in its buffer are just those of a Tensor, from the view's offset on.
bool is_contiguous(const View& view);

}  // namespace tilewright
