#include "relay_lite/passes/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace tilewright::passes {
namespace {

int64_t aligned_size(const Buffer& buffer) {
  constexpr auto kAlignment = static_cast<int64_t>(Tensor::kAlignment);
  return std::max<int64_t>((buffer.bytes() + kAlignment - 1) / kAlignment, 1) * kAlignment;
}

/// Offsets within the one host pool. The lowest gap that fits is also the likeliest to be in cache.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    auto gap = gaps_.extract(
        std::ranges::find_if(gaps_, [&](const auto& span) { return span.second - span.first >= bytes; }));
    const int64_t start = std::exchange(gap.key(), gap.key() + bytes);
    if (gap.key() < gap.mapped()) gaps_.insert(std::move(gap));
    return start;
  }
  void release(int64_t start, int64_t bytes) {
    const auto after = gaps_.extract(start + bytes);
    const auto gap = gaps_.emplace(start, after ? after.mapped() : start + bytes).first;
    if (gap == gaps_.begin() || std::prev(gap)->second != start) return;
    std::prev(gap)->second = gap->second;
    gaps_.erase(gap);
  }

 private:
  /// From start to end. There are few of them even when thousands of buffers are alive.
  std::map<int64_t, int64_t> gaps_ = {{0, INT64_MAX}};
};

/// Whole device allocations. A buffer takes the smallest free one that fits, or else grows the largest.
/// An image is reused only by one of the same form.
class DevicePools {
 public:
  int take(const Buffer& buffer, int& pools) {
    std::multimap<int64_t, int>& free = free_[form(buffer)];
    if (free.empty()) {
      sizes_[pools] = buffer.bytes();
      return pools++;
    }
    auto fit = free.lower_bound(buffer.bytes());
    if (fit == free.end()) --fit;
    const int pool = fit->second;
    free.erase(fit);
    sizes_[pool] = std::max(sizes_[pool], buffer.bytes());
    return pool;
  }
  void release(const Buffer& buffer) { free_[form(buffer)].emplace(sizes_[buffer.pool], buffer.pool); }

 private:
  using Form = std::tuple<int64_t, int64_t, DType>;
  static Form form(const Buffer& buffer) {
    return buffer.image_width == 0 ? Form{} : Form{buffer.image_width, buffer.elements, buffer.dtype};
  }

  std::map<Form, std::multimap<int64_t, int>> free_;
  std::map<int, int64_t> sizes_;
};

std::vector<BufferId> buffers_of(const Step& step) {
  std::vector<BufferId> buffers;
  for (const Launch& launch : step.launches)
    buffers.insert(buffers.end(), launch.arguments.begin(), launch.arguments.end());
  for (const View& view : step.inputs) buffers.push_back(view.buffer);
  for (const View& view : step.outputs) buffers.push_back(view.buffer);
  return buffers;
}

}  // namespace

void plan_memory(Package& package) {
  const auto is_unplanned = [](const Buffer& buffer) {
    return buffer.pool < 0 && !buffer.constant && buffer.memory != Memory::Dynamic;
  };
  int pools = 0;
  for (const auto* ports : {&package.inputs, &package.outputs}) {
    for (const NamedView& port : *ports) {
      if (Buffer& buffer = package.buffers[port.view.buffer]; is_unplanned(buffer)) buffer.pool = pools++;
    }
  }

  std::vector<size_t> last_step(package.buffers.size());
  for (size_t step = 0; step < package.steps.size(); ++step) {
    for (const BufferId buffer : buffers_of(package.steps[step])) last_step[buffer] = step;
  }
  std::vector<std::vector<BufferId>> dying(package.steps.size());
  int host_pool = -1;
  Arena arena;
  DevicePools device;
  for (size_t step = 0; step < package.steps.size(); ++step) {
    for (const BufferId id : buffers_of(package.steps[step])) {
      Buffer& buffer = package.buffers[id];
      if (!is_unplanned(buffer)) continue;
      if (buffer.memory == Memory::Device) {
        buffer.pool = device.take(buffer, pools);
      } else {
        if (host_pool < 0) host_pool = pools++;
        buffer.pool = host_pool;
        buffer.pool_offset = arena.take(aligned_size(buffer));
      }
      dying[last_step[id]].push_back(id);
    }
    for (const BufferId id : dying[step]) {
      const Buffer& buffer = package.buffers[id];
      buffer.memory == Memory::Device ? device.release(buffer)
                                      : arena.release(buffer.pool_offset, aligned_size(buffer));
    }
  }
}

}  // namespace tilewright::passes
