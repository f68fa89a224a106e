#include "schedules/target.hpp"

#include <algorithm>
#include <cctype>

namespace tilewright {

bool uses_half(const Graph& graph, const Target& target) {
  for (const Node& node : graph.nodes()) {
    for (const Layer& layer : node.layers) {
      if (target.fp32_layers.contains(layer.name)) return false;
    }
  }
  return target.precision == Precision::Fp16;
}

bool computes_half(const Graph& graph, const Target& target) {
  return uses_half(graph, target) && target.has_half_arithmetic();
}

int64_t largest_group(const DeviceProfile& device) {
  // A built kernel has a limit of its own, which NVIDIA's driver puts at 256 whatever the kernel.
  return std::min({device.max_work_group_size, device.max_work_item_sizes[0], int64_t{256}});
}

int shared_panel(const Target& target) {
  if (!target.is_gpu()) return std::max(16, target.cpu.vector_bytes / 2);
  return target.is_mobile() ? 8 : target.library == Library::IntelGen9 ? 16 : 32;
}

}  // namespace tilewright
