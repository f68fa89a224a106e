#include "schedules/common/stages.hpp"

#include <memory>

namespace tilewright::schedules {
namespace {

Config config_of(const Stage& stage, const Config& config) {
  Config own;
  for (const auto& [name, value] : config) {
    if (name.starts_with(stage.prefix)) own[name.substr(stage.prefix.size())] = value;
  }
  return own;
}

}  // namespace

std::optional<Schedule> in_stages(const Problem& problem, Schedule whole, const std::vector<Stage>& stages,
                                  bool is_preferred) {
  const Target& target = problem.target();
  const auto parts = std::make_shared<std::vector<std::pair<Stage, Schedule>>>();
  ir::Operands operands = *problem.probe().operands;
  for (const Stage& stage : stages) {
    operands.turn_to(*stage.anchor, stage.result, stage.layout);
    const std::optional<Schedule> schedule = stage.schedule({operands, target});
    if (!schedule) return std::nullopt;
    parts->emplace_back(stage, *schedule);
    for (const Knob& knob : schedule->knobs) whole.knobs.push_back({stage.prefix + knob.name, knob.values});
  }
  whole.default_config = [=] {
    Config config;
    for (const auto& [stage, schedule] : *parts) {
      for (const auto& [name, value] : schedule.default_config()) config[stage.prefix + name] = value;
    }
    return config;
  };
  whole.refusal = [=](const Config& config) -> Refusal {
    for (const auto& [stage, schedule] : *parts) {
      if (Refusal refusal = schedule.refusal(config_of(stage, config))) return refusal;
    }
    return {};
  };
  whole.estimate = [=](const Config& config) {
    double cycles = 0;
    for (const auto& [stage, schedule] : *parts) cycles += schedule.estimate(config_of(stage, config));
    return cycles;
  };
  whole.standing = is_preferred ? Standing::Preferred : Standing::Reserve;
  whole.build = problem.builder([stages, &target](const ir::Instance& instance, const Config& config) {
    Kernels kernels;
    for (const Stage& stage : stages) {
      instance.operands->turn_to(*stage.anchor, stage.result, stage.layout);
      const ir::Pipeline built =
          stage.schedule({*instance.operands, target})->build(config_of(stage, config));
      instance.operands->continue_from(built);
      kernels.insert(kernels.end(), built.kernels.begin(), built.kernels.end());
    }
    return kernels;
  });
  return whole;
}

}  // namespace tilewright::schedules
