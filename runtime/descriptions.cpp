#include "runtime/descriptions.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tilewright {

std::string describe_layers(const std::vector<Layer>& layers) {
  constexpr size_t kShown = 6;
  std::string text;
  for (size_t index = 0; index < std::min(layers.size(), kShown); ++index) {
    text += (index > 0 ? ", " : "") + layers[index].type;
    if (!layers[index].name.empty()) text += " \"" + layers[index].name + '"';
  }
  if (layers.size() > kShown) text += fmt::format(" and {} more", layers.size() - kShown);
  return text;
}

std::string describe_step(const Package& package, size_t step) {
  const Step& described = package.steps.at(step);
  if (described.kind == StepKind::Transfer)
    return fmt::format("step {} (a copy to or from the device)", step);
  if (!described.computes()) return fmt::format("step {} (a {})", step, described.schedule);
  return fmt::format("kernel {} ({}{}{}{}{})", step, describe_layers(described.layers),
                     described.layers.empty() ? "" : "; ", described.target,
                     described.schedule.empty() ? "" : " ", described.schedule);
}

std::string describe_buffer(const Package& package, BufferId buffer) {
  std::string name = package.buffers.at(buffer).constant ? "the weights" : "a tensor";
  for (const auto* ports : {&package.outputs, &package.inputs}) {
    for (const NamedView& port : *ports) {
      if (port.view.buffer == buffer)
        name = fmt::format("the {} \"{}\"", ports == &package.inputs ? "input" : "output", port.name);
    }
  }
  for (size_t step = 0; step < package.steps.size(); ++step) {
    for (const Launch& launch : package.steps[step].launches) {
      if (std::ranges::count(launch.arguments, buffer) > 0)
        return fmt::format("{} of {}", name, describe_step(package, step));
    }
  }
  return name;
}

}  // namespace tilewright
