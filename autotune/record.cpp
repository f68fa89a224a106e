#include "autotune/record.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/files.hpp"
#include "core/hash.hpp"
#include "targets/selection.hpp"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 5> kStatusNames = {"ok", "wrong", "failed", "crashed", "timed_out"};

void append_last_four(const Shape& shape, std::vector<int64_t>& extents) {
  const auto rank = static_cast<int>(shape.size());
  for (int axis = rank - 4; axis < rank; ++axis) {
    extents.push_back(axis < 0 ? 1 : std::max<int64_t>(shape[axis], 1));
  }
}

}  // namespace

std::string_view to_string(TrialStatus status) { return kStatusNames.at(static_cast<size_t>(status)); }

std::optional<TrialStatus> parse_trial_status(std::string_view name) {
  const auto* found = std::ranges::find(kStatusNames, name);
  if (found == kStatusNames.end()) return std::nullopt;
  return static_cast<TrialStatus>(found - kStatusNames.begin());
}

Setting setting_of(const Target& target) {
  Setting setting{.library = std::string(to_string(target.library)),
                  .precision = target.precision == Precision::Fp16 ? "fp16" : "fp32"};
  if (target.is_gpu()) {
    const DeviceProfile& device = target.device;
    setting.device =
        fmt::format("{} ({}, {} units)", device.device_name, device.device_version, device.compute_units);
    // A stand-in's times must never pass for the real device's.
    setting.driver = device.simulated ? "simulated" : device.driver_version;
    return setting;
  }
  std::vector<std::string> features = target.cpu.features;
  // Stored records do not list these two. A kernel's best config is much the same without them.
  std::erase(features, "sse4a");
  std::erase(features, "avx512_vnni");
  std::ranges::sort(features);
  std::string traits = target.cpu.platform;
  for (const std::string& feature : features) traits += " " + feature;
  setting.device = fmt::format("{} ({})", target.cpu.name.empty() ? "CPU" : target.cpu.name, traits);
  setting.threads = target.cpu.threads;
  return setting;
}

std::string workload_hash(const Workload& workload) { return hash_of(bytes_of(workload_key(workload))); }

std::vector<int64_t> extents_of(const Workload& workload) {
  const Graph graph = graph_as_tried(workload);
  const Shape& output = graph.type(graph.outputs().at(0).value).shape;
  const ValueId first = graph.inputs().empty() ? -1 : graph.inputs()[0].value;

  Shape other;
  const auto consider = [&](ValueId id) {
    const Shape& shape = graph.type(id).shape;
    if (id != first && element_count(shape) > element_count(other)) other = shape;
  };
  for (ValueId id = 0; id < static_cast<ValueId>(graph.values().size()); ++id) {
    if (graph.value(id).constant) consider(id);
  }
  // Weights say more about a kernel than a residual does, so other inputs count only where there are none.
  if (other.empty()) {
    for (const Port& input : graph.inputs()) consider(input.value);
  }

  const int64_t work = count_flops(graph) / std::max<int64_t>(element_count(output), 1);
  std::vector<int64_t> extents = {std::max<int64_t>(work, 1)};
  append_last_four(output, extents);
  append_last_four(first < 0 ? Shape{} : graph.type(first).shape, extents);
  append_last_four(other, extents);
  return extents;
}

Record blank_record(const Workload& workload, const Target& target) {
  return {.workload = workload_hash(workload),
          .description = describe(workload),
          .extents = extents_of(workload),
          .setting = setting_of(target),
          .emitter_version = kEmitterVersion};
}

std::string to_string(const Choice& choice) {
  std::string text = choice.schedule;
  for (const auto& [knob, value] : choice.config) text += fmt::format(" {}={}", knob, value);
  return text;
}

}  // namespace tilewright
