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

/// The first and the last step for which a buffer must keep its memory.
struct Life {
  size_t first = SIZE_MAX, last = 0;
};

std::vector<Life> lives_of(const Package& package) {
  std::vector<Life> lives(package.buffers.size());
  const auto cover = [](Life& life, size_t first, size_t last) {
    life = {std::min(life.first, first), std::max(life.last, last)};
  };
  for (size_t step = 0; step < package.steps.size(); ++step) {
    for (const BufferId id : buffers_of(package.steps[step])) cover(lives[id], step, step);
  }
  // What is used both within a loop and outside it lasts through every trip. Inner loops come first.
  for (size_t loop = package.steps.size(); loop-- > 0;) {
    const size_t last = loop + package.steps[loop].repeat.steps;
    for (size_t step = loop + 1; step <= last; ++step) {
      for (const BufferId id : buffers_of(package.steps[step])) {
        if (lives[id].first <= loop || lives[id].last > last) cover(lives[id], loop, last);
      }
    }
  }
  return lives;
}

}  // namespace

void plan_memory(Package& package) {
  const auto is_unplanned = [](const Buffer& buffer) {
    return buffer.pool < 0 && !buffer.constant && buffer.memory != Memory::Dynamic;
  };
  int pools = 0;
  std::vector<BufferId> lasting = port_buffers(package);
  for (const StateBuffer& state : package.states) lasting.push_back(state.view.buffer);
  for (const BufferId id : lasting) {
    if (Buffer& buffer = package.buffers[id]; is_unplanned(buffer)) buffer.pool = pools++;
  }

  const std::vector<Life> lives = lives_of(package);
  std::vector<std::vector<BufferId>> born(package.steps.size());
  for (const Step& step : package.steps) {
    for (const BufferId id : buffers_of(step)) born[lives[id].first].push_back(id);
  }
  std::vector<std::vector<BufferId>> dying(package.steps.size());
  int host_pool = -1;
  Arena arena;
  DevicePools device;
  for (size_t step = 0; step < package.steps.size(); ++step) {
    for (const BufferId id : born[step]) {
      Buffer& buffer = package.buffers[id];
      if (!is_unplanned(buffer)) continue;
      if (buffer.memory == Memory::Device) {
        buffer.pool = device.take(buffer, pools);
      } else {
        if (host_pool < 0) host_pool = pools++;
        buffer.pool = host_pool;
        buffer.pool_offset = arena.take(aligned_size(buffer));
      }
      dying[lives[id].last].push_back(id);
    }
    for (const BufferId id : dying[step]) {
      const Buffer& buffer = package.buffers[id];
      buffer.memory == Memory::Device ? device.release(buffer)
                                      : arena.release(buffer.pool_offset, aligned_size(buffer));
    }
  }
}

}  // namespace tilewright::passes
