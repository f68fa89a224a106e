#include <algorithm>
#include <limits>

#include "schedules/schedule.hpp"

namespace tilewright::schedules {

Config cheapest(const std::vector<Knob>& grid, const std::function<Refusal(const Config&)>& refusal,
                const std::function<double(const Config&)>& estimate) {
  Config config;
  for (const Knob& knob : grid) config[knob.name] = knob.values[0];
  Config best = config;
  double least = std::numeric_limits<double>::infinity();
  std::vector<size_t> digits(grid.size(), 0);
  for (size_t carry = 0; carry < grid.size();) {
    if (const double cost = estimate(config); cost < least && !refusal(config)) {
      least = cost;
      best = config;
    }
    for (carry = 0; carry < grid.size(); ++carry) {
      digits[carry] = (digits[carry] + 1) % grid[carry].values.size();
      config[grid[carry].name] = grid[carry].values[digits[carry]];
      if (digits[carry] != 0) break;
    }
  }
  return best;
}

Knob knob_up_to(std::string name, std::vector<int64_t> values, int64_t limit) {
  values.erase(std::upper_bound(values.begin() + 1, values.end(), limit), values.end());
  return {std::move(name), std::move(values)};
}

int64_t at_most(const Knob& knob, int64_t wish) {
  return *(std::upper_bound(knob.values.begin() + 1, knob.values.end(), wish) - 1);
}

Config nearest_config(const std::vector<Knob>& knobs, const std::vector<int64_t>& wishes) {
  Config config;
  for (size_t index = 0; index < knobs.size(); ++index)
    config[knobs[index].name] = at_most(knobs[index], wishes.at(index));
  return config;
}

std::vector<Knob> narrowed(std::vector<Knob> knobs, const std::vector<Knob>& choices) {
  for (const Knob& choice : choices) {
    std::vector<int64_t>& values = std::ranges::find(knobs, choice.name, &Knob::name)->values;
    const int64_t largest = values.back();
    std::erase_if(values, [&](int64_t value) {
      return std::ranges::find(choice.values, value) == choice.values.end();
    });
    if (values.empty()) values = {largest};
  }
  return knobs;
}

}  // namespace tilewright::schedules
