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

}  // namespace tilewright::schedules
