#include "autotune/paired_timing.hpp"

#include <algorithm>
#include <limits>

namespace tilewright {
namespace {

constexpr double kWinningMargin = 1.01;

double time_of(const Measurement& measurement, std::span<const size_t> steps) {
  double sum = 0;
  for (const size_t step : steps) sum += measurement.step_milliseconds.at(step);
  return sum;
}

}  // namespace

double PairedTiming::worst_ratio() const {
  return std::ranges::max_element(rounds, {}, &Round::ratio)->ratio();
}

const PairedTiming::Round& PairedTiming::median_round() const {
  std::vector<const Round*> order;
  order.reserve(rounds.size());
  for (const Round& round : rounds) order.push_back(&round);
  std::ranges::sort(order, {}, &Round::ratio);
  return *order.at(order.size() / 2);
}

// Other programs only ever add time, so the fastest rounds compare best. But one side alone may have met a
// quiet moment, so most rounds must agree.
bool PairedTiming::refutes(std::span<const size_t> steps) const {
  double fastest_earlier = std::numeric_limits<double>::infinity(), fastest_tuned = fastest_earlier;
  size_t wins = 0;
  for (const Round& round : rounds) {
    const size_t count = round.tuned.step_milliseconds.size();
    if (count == 0 || count != round.earlier.step_milliseconds.size()) return false;
    const double earlier = time_of(round.earlier, steps), tuned = time_of(round.tuned, steps);
    fastest_earlier = std::min(fastest_earlier, earlier);
    fastest_tuned = std::min(fastest_tuned, tuned);
    wins += tuned < earlier ? 1 : 0;
  }
  return !rounds.empty() && (2 * wins <= rounds.size() || kWinningMargin * fastest_tuned > fastest_earlier);
}

}  // namespace tilewright
