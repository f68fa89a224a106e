#include "runtime/storage.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/error.hpp"
#include "runtime/descriptions.hpp"
#include "runtime/mapped_file.hpp"
#include "runtime/pages.hpp"

namespace tilewright {
namespace {

/// A multiple of every device's alignment for sub-buffers.
constexpr int64_t kGuardBytes = 4096;

/// NaN as a float and as two halves, and a large negative integer. It differs from buffer to buffer, or a
/// kernel that ran past the ends of its input and its output would copy one guard zone to the other unseen.
uint32_t poison_for(BufferId buffer) { return (0xFFC0U + static_cast<uint32_t>(buffer) % 63) * 0x10001U; }

/// Writes what bytes [offset, offset + size) of a block of repeated words hold.
void fill_words(std::span<std::byte> bytes, int64_t offset, uint32_t word) {
  const uint32_t rotated = std::rotr(word, static_cast<int>(offset % 4 * 8));
  size_t done = 0;
  for (; done + 4 <= bytes.size(); done += 4) std::memcpy(&bytes[done], &rotated, 4);
  if (done < bytes.size()) std::memcpy(&bytes[done], &rotated, bytes.size() - done);
}

Region region_of(const Buffer& buffer) {
  if (buffer.image_width == 0) return {};
  return {static_cast<size_t>(buffer.image_width),
          static_cast<size_t>(buffer.elements / 4 / buffer.image_width)};
}

/// Nothing is allocated empty, as drivers refuse that, and fills work in whole words.
int64_t padded(int64_t bytes) { return std::max<int64_t>((bytes + 63) / 64 * 64, 64); }

/// An axis with a stride of 0 holds one.
int64_t distinct_elements(const View& view) {
  int64_t count = 1;
  for (size_t axis = 0; axis < view.type.shape.size(); ++axis) {
    if (view.layout.strides[axis] != 0) count *= view.type.shape[axis];
  }
  return count;
}

}  // namespace

bool is_contiguous(const View& view) {
  if (view.layout.storage != view.type.dtype || view.layout.image_width != 0) return false;
  const Sizes dense = view.type.sizes().strides();
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.type.size(axis).most() > 1 && view.layout.strides[axis] != dense[axis]) return false;
  }
  return true;
}

template <typename Function>
auto Storage::on_behalf_of(BufferId buffer, Function function) const {
  try {
    return function();
  } catch (const DeviceError& error) {
    throw DeviceError("{}: {}", describe_buffer(package_, buffer), error.what());
  }
}

Storage::Storage(const Package& package, Gpu* gpu, bool guarded)
    : package_(package), gpu_(gpu), guarded_(guarded), slots_(package.buffers.size()) {
  for (size_t id = 0; id < slots_.size(); ++id) {
    Buffer& buffer = slots_[id].buffer = package.buffers[id];
    // A device's constants are worked out one by one, as they are uploaded.
    if (buffer.memory == Memory::Host) follow_recipe(buffer);
  }
  plan();
  for (BufferId id = 0; id < std::ssize(slots_); ++id) on_behalf_of(id, [&] { prepare(id); });
}

void Storage::prepare(BufferId buffer) {
  Slot& slot = slots_[buffer];
  if (slot.allocation && !allocations_[*slot.allocation].host && !allocations_[*slot.allocation].device) {
    Allocation& allocation = allocations_[*slot.allocation];
    allocate(allocation);
    if (guarded_ || (!allocation.is_constant && allocation.memory == Memory::Device))
      fill(allocation, guarded_ ? poison_for(buffer) : 0);
  }
  place(slot);
  replace(buffer, nullptr);
  if (!slot.allocation || !slot.buffer.constant) return;
  follow_recipe(slot.buffer);
  upload(slot, slot.buffer.constant->bytes());
  if (package_.file) package_.file->release(slot.buffer.constant->bytes());
  slot.buffer.constant.reset();
}

void Storage::follow_recipe(Buffer& buffer) const {
  if (!buffer.recipe) return;
  if (buffer.awaits_recipe()) buffer.constant = buffer.recipe->expand(buffer.dtype);
  if (package_.file) package_.file->release(buffer.recipe->source.values.bytes());
  buffer.recipe.reset();
}

void Storage::plan() {
  std::map<std::pair<Memory, int>, size_t> pools;
  for (Slot& slot : slots_) {
    const Buffer& buffer = slot.buffer;
    if (buffer.memory == Memory::Dynamic) {
      slot.dynamic = Tensor({buffer.dtype, {0}});
      continue;
    }
    if (buffer.memory == Memory::Host && buffer.constant && !guarded_ && buffer.elements > 0 &&
        reinterpret_cast<uintptr_t>(buffer.constant->bytes().data()) % Tensor::kAlignment == 0) {
      continue;  // Used where it lies.
    }
    const bool is_pooled = buffer.pool >= 0 && !buffer.constant && !guarded_;
    const size_t fresh = allocations_.size();
    slot.allocation =
        is_pooled ? pools.try_emplace({buffer.memory, buffer.pool}, fresh).first->second : fresh;
    const Region region = region_of(buffer);
    if (slot.allocation == fresh)
      allocations_.push_back({buffer.memory, 0, region, buffer.dtype, buffer.constant.has_value()});

    Allocation& allocation = allocations_[*slot.allocation];
    const bool is_image = region.width > 0;
    if (is_image != (allocation.region.width > 0) || (is_image && allocation.dtype != buffer.dtype))
      throw InputError("pool {} mixes images with buffers, or with images of another type", buffer.pool);
    const int64_t guard = guarded_ && !is_image ? kGuardBytes : 0;
    slot.offset = is_pooled ? buffer.pool_offset : guard;
    allocation.has_windows |= slot.offset > 0;
    allocation.bytes = std::max(allocation.bytes, slot.offset + padded(buffer.bytes()) + guard);
    allocation.region = {std::max(allocation.region.width, region.width),
                         std::max({allocation.region.height, region.height, size_t{1}})};
  }
  for (const BufferId port : port_buffers(package_)) {
    if (const auto& allocation = slots_[port].allocation) allocations_[*allocation].has_port = true;
  }
  for (const StateBuffer& state : package_.states) {
    if (const auto& allocation = slots_[state.view.buffer].allocation)
      allocations_[*allocation].is_state = true;
  }
}

void Storage::allocate(Allocation& allocation) {
  if (allocation.memory == Memory::Host) {
    allocation.host = allocate_pages(allocation.bytes);
  } else if (allocation.region.width > 0) {
    allocation.device = gpu_->allocate_image(allocation.dtype, allocation.region);
  } else {
    allocation.device =
        allocation.has_port ? gpu_->allocate_port(allocation.bytes) : gpu_->allocate(allocation.bytes);
  }
}

void Storage::place(Slot& slot) {
  if (slot.buffer.memory != Memory::Device) return;
  Allocation& allocation = allocations_[*slot.allocation];
  if (slot.offset == 0 && !allocation.has_windows) return;
  const int64_t bytes = padded(slot.buffer.bytes());
  GpuMemory& window = allocation.windows[{slot.offset, bytes}];
  if (!window) window = gpu_->part_of(allocation.device.get(), slot.offset, bytes);
  slot.window = window.get();
}

void Storage::replace(BufferId buffer, void* address_or_memory) {
  Slot& slot = slots_[buffer];
  if (slot.buffer.memory == Memory::Device) {
    slot.memory = slot.window != nullptr ? slot.window : allocations_[*slot.allocation].device.get();
    if (address_or_memory != nullptr) slot.memory = address_or_memory;
  } else if (slot.buffer.memory == Memory::Host) {
    slot.address = slot.allocation ? allocations_[*slot.allocation].host.get() + slot.offset
                                   : slot.buffer.constant->bytes().data();
    if (address_or_memory != nullptr) slot.address = static_cast<std::byte*>(address_or_memory);
  }
}

std::vector<void*> Storage::device_memories() const {
  std::vector<void*> memories(slots_.size());
  std::ranges::transform(slots_, memories.begin(), &Slot::memory);
  return memories;
}

void Storage::fill(const Allocation& allocation, uint32_t word) {
  if (allocation.memory == Memory::Host) {
    fill_words({allocation.host.get(), static_cast<size_t>(allocation.bytes)}, 0, word);
  } else if (allocation.region.width == 0) {
    gpu_->fill(allocation.device.get(), allocation.bytes, word);
  } else {
    std::vector<std::byte> texels(allocation.region.width * allocation.region.height * 4 *
                                  size_of(allocation.dtype));
    fill_words(texels, 0, word);
    gpu_->write_image(allocation.device.get(), allocation.region, texels);
  }
}

void Storage::upload(const Slot& slot, std::span<const std::byte> bytes) {
  if (slot.buffer.memory == Memory::Host) {
    std::copy(bytes.begin(), bytes.end(), slot.address);
  } else if (slot.buffer.image_width > 0) {
    gpu_->write_image(slot.memory, region_of(slot.buffer), bytes);
  } else {
    gpu_->write(slot.memory, 0, bytes, /*wait=*/true);
  }
}

void Storage::download(const Slot& slot, std::span<std::byte> bytes) {
  if (slot.buffer.image_width > 0) {
    gpu_->read_image(slot.memory, region_of(slot.buffer), bytes);
  } else {
    gpu_->read(slot.memory, 0, bytes);
  }
}

size_t Storage::reach_of(const View& view) const {
  const Buffer& buffer = slots_[view.buffer].buffer;
  if (buffer.image_width > 0) return buffer.bytes();
  return std::min(span_of(view.type.shape, view.layout) * size_of(view.layout.storage), buffer.bytes());
}

Tensor Storage::read(const View& view) {
  const Slot& slot = slots_.at(view.buffer);
  if (slot.buffer.memory == Memory::Dynamic) return slot.dynamic.clone();
  if (element_count(view.type.shape) == 0) return Tensor(view.type);
  const size_t size = reach_of(view);
  if (slot.buffer.memory == Memory::Host) return read_tensor({slot.address, size}, view.type, view.layout);
  if (is_contiguous(view) && slot.buffer.image_width == 0) {
    Tensor tensor(view.type);
    on_behalf_of(view.buffer, [&] {
      gpu_->read(slot.memory, view.layout.offset.fixed() * size_of(view.type.dtype), tensor.bytes());
    });
    return tensor;
  }
  std::vector<std::byte> copy(size);
  on_behalf_of(view.buffer, [&] { download(slot, copy); });
  return read_tensor(copy, view.type, view.layout);
}

void Storage::write(const View& view, const Tensor& tensor, bool wait) {
  Slot& slot = slots_.at(view.buffer);
  if (slot.buffer.memory == Memory::Dynamic) {
    slot.dynamic = tensor;
    return;
  }
  if (tensor.type() != view.type)
    throw InputError("expected a tensor of {}, got {}", to_string(view.type), to_string(tensor.type()));
  if (tensor.size() == 0) return;
  const size_t size = reach_of(view);
  if (slot.buffer.memory == Memory::Host) {
    write_tensor(tensor, view.layout, {slot.address, size});
  } else if (is_contiguous(view) && slot.buffer.image_width == 0) {
    on_behalf_of(view.buffer, [&] {
      gpu_->write(slot.memory, view.layout.offset.fixed() * size_of(view.type.dtype), tensor.bytes(), wait);
    });
  } else {
    std::vector<std::byte> copy(size);
    on_behalf_of(view.buffer, [&] {
      if (distinct_elements(view) * size_of(view.layout.storage) < std::ssize(copy)) download(slot, copy);
      write_tensor(tensor, view.layout, copy);
      upload(slot, copy);
    });
  }
}

void Storage::transfer(const View& from, BufferId to) {
  const Slot& source = slots_[from.buffer];
  const Slot& destination = slots_[to];
  const size_t size = destination.buffer.image_width > 0 ? source.buffer.bytes() : reach_of(from);
  if (size == 0) return;
  if (source.buffer.memory == Memory::Host) {
    on_behalf_of(to, [&] { upload(destination, {source.address, size}); });
  } else {
    on_behalf_of(from.buffer, [&] { download(source, {destination.address, size}); });
  }
}

void Storage::reset() {
  if (guarded_) {
    for (BufferId id = 0; id < std::ssize(slots_); ++id) on_behalf_of(id, [&] { poison(id); });
    return;
  }
  for (const Allocation& allocation : allocations_) {
    if (!allocation.is_constant && !allocation.is_state) fill(allocation, 0);
  }
}

std::vector<std::pair<int64_t, int64_t>> Storage::guard_zones(const Slot& slot) const {
  if (!guarded_ || !slot.allocation || slot.buffer.image_width > 0) return {};
  const int64_t end = slot.offset + slot.buffer.bytes();
  return {{0, slot.offset}, {end, allocations_[*slot.allocation].bytes - end}};
}

void Storage::poison(BufferId buffer) {
  const Slot& slot = slots_.at(buffer);
  if (!guarded_ || !slot.allocation) return;
  const Allocation& allocation = allocations_[*slot.allocation];
  if (!allocation.is_constant && !allocation.is_state) {
    fill(allocation, poison_for(buffer));
    return;
  }
  for (const auto& [offset, size] : guard_zones(slot)) {
    std::vector<std::byte> zone(size);
    fill_words(zone, offset, poison_for(buffer));
    if (allocation.host) std::copy(zone.begin(), zone.end(), allocation.host.get() + offset);
    if (allocation.device) gpu_->write(allocation.device.get(), offset, zone, /*wait=*/true);
  }
}

bool Storage::guards_are_intact(BufferId buffer) {
  const Slot& slot = slots_.at(buffer);
  for (const auto& zone : guard_zones(slot)) {
    const int64_t offset = zone.first, size = zone.second;
    const Allocation& allocation = allocations_[*slot.allocation];
    std::vector<std::byte> found(size), expected(size);
    if (allocation.host) std::copy_n(allocation.host.get() + offset, size, found.begin());
    if (allocation.device) on_behalf_of(buffer, [&] { gpu_->read(allocation.device.get(), offset, found); });
    fill_words(expected, offset, poison_for(buffer));
    if (found != expected) return false;
  }
  return true;
}

}  // namespace tilewright
