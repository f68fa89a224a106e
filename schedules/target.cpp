#include "schedules/target.hpp"

#include <algorithm>
#include <array>

namespace tilewright {

std::string_view to_string(Library library) {
  constexpr std::array<std::string_view, 6> kNames = {"reference",  "cpu",  "opencl",
                                                      "intel_gen9", "mali", "adreno"};
  return kNames.at(static_cast<size_t>(library));
}

bool uses_half(const Graph& graph, const Target& target) {
  for (const Node& node : graph.nodes()) {
    for (const Layer& layer : node.layers) {
      if (target.fp32_layers.contains(layer.name)) return false;
    }
  }
  return target.precision == Precision::Fp16;
}

int64_t largest_group(const DeviceProfile& device) {
  // A built kernel has a limit of its own, which NVIDIA's driver puts at 256 whatever the kernel.
  return std::min({device.max_work_group_size, device.max_work_item_sizes[0], int64_t{256}});
}

}  // namespace tilewright
