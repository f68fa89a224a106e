#include "targets/selection.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "schedules/schedule.hpp"
#include "schedules/space.hpp"

namespace tilewright {
namespace {

using schedules::Schedule;
using schedules::Standing;

struct Ranked {
  const Schedule* schedule;
  Config config;
  double cycles;
};

/// The schedules that have a config which fits the device, the likely fastest first. With `for_default`,
/// those of a later standing than the first of them are left out.
std::vector<Ranked> rank(schedules::Candidates& candidates, bool for_default) {
  std::vector<Ranked> ranked;
  for (const Standing standing : {Standing::Preferred, Standing::Usual, Standing::Reserve}) {
    const auto earlier = std::ssize(ranked);
    for (const Schedule& schedule : candidates.schedules) {
      if (schedule.standing != standing) continue;
      Config config = schedule.default_config();
      if (const schedules::Refusal refusal = schedule.refusal(config)) {
        candidates.refusals.push_back(fmt::format("not {}, as {}", schedule.name, *refusal));
        continue;
      }
      const double cycles = schedule.estimate(config);
      ranked.push_back({&schedule, std::move(config), cycles});
    }
    std::ranges::stable_sort(ranked.begin() + earlier, ranked.end(), {}, &Ranked::cycles);
    if (for_default && !ranked.empty()) break;
  }
  return ranked;
}

/// Halves the first knob of each kind that can be halved.
Config halved(const Schedule& schedule, Config config) {
  using Names = std::vector<std::string_view>;
  for (const Names& kind : {Names{"tile_vectors", "tile_rows", "unroll"}, Names{"pixels", "outputs", "lanes"},
                            Names{"transform_lanes"}}) {
    for (const std::string_view name : kind) {
      const auto knob = std::ranges::find(schedule.knobs, name, &Knob::name);
      if (knob == schedule.knobs.end() || config.at(knob->name) == knob->values[0]) continue;
      Config smaller = config;
      smaller[knob->name] = schedules::up_to(knob->values, (config.at(knob->name) + 1) / 2).back();
      if (schedule.refusal(smaller)) continue;
      config = smaller;
      break;
    }
  }
  return config;
}

std::optional<std::string> violation(const schedules::Candidates& candidates, const Choice& choice) {
  const Schedule* schedule = candidates.find(choice.schedule);
  if (schedule == nullptr) return fmt::format("the schedule \"{}\" does not qualify here", choice.schedule);
  for (const Knob& knob : schedule->knobs) {
    const auto value = choice.config.find(knob.name);
    if (value == choice.config.end() || std::ranges::find(knob.values, value->second) == knob.values.end()) {
      return fmt::format("the knob {} must be one of {}", knob.name, fmt::join(knob.values, ", "));
    }
  }
  if (choice.config.size() != schedule->knobs.size())
    return fmt::format("the config has knobs that {} lacks", schedule->name);
  return schedule->refusal(choice.config);
}

}  // namespace

std::vector<SearchSpace> search_spaces(const Workload& workload, const Target& target) {
  schedules::Candidates candidates = schedules::schedules_for(workload, target);
  std::vector<SearchSpace> spaces;
  for (const Ranked& entry : rank(candidates, false)) {
    spaces.push_back({entry.schedule->name, entry.schedule->version, entry.schedule->knobs, entry.config});
  }
  return spaces;
}

std::optional<std::string> find_violation(const Workload& workload, const Target& target,
                                          const Choice& choice) {
  return violation(schedules::schedules_for(workload, target), choice);
}

std::function<std::optional<double>(const Choice&)> estimator(const Workload& workload,
                                                              const Target& target) {
  return [candidates =
              schedules::schedules_for(workload, target)](const Choice& choice) -> std::optional<double> {
    if (violation(candidates, choice)) return std::nullopt;
    // Callers compare numbers, so those of different standings lie far apart.
    constexpr double kBetweenStandings = 1e6;
    const Schedule& schedule = *candidates.find(choice.schedule);
    return schedule.estimate(choice.config) *
           std::pow(kBetweenStandings, static_cast<int>(schedule.standing));
  };
}

Selection select_schedule(const Workload& workload, const Target& target, ChoiceSource* choices) {
  schedules::Candidates candidates = schedules::schedules_for(workload, target);
  ChoiceSource::Answer answer;
  if (choices != nullptr && target.opt_level >= 2 && !candidates.schedules.empty())
    answer = choices->find(workload, target);
  if (!answer.note.empty()) candidates.refusals.push_back(answer.note);

  Selection selection;
  if (answer.choice) {
    if (const auto problem = violation(candidates, *answer.choice)) {
      candidates.refusals.push_back("its tuning record is passed over, as " + *problem);
    } else {
      selection = {.choice = answer.choice, .tuned = true};
    }
  }
  if (!selection.choice) {
    if (const std::vector<Ranked> ranked = rank(candidates, true); !ranked.empty()) {
      selection.choice = Choice{ranked[0].schedule->name, ranked[0].config};
      const auto halvings = target.halvings.find(target.halvings.empty() ? "" : workload_key(workload));
      for (int count = 0; halvings != target.halvings.end() && count < halvings->second; ++count)
        selection.choice->config = halved(*ranked[0].schedule, selection.choice->config);
      if (selection.choice->config != ranked[0].config)
        candidates.refusals.emplace_back(
            "a smaller tile, as the driver reported private memory for the default");
    }
  }
  if (selection.choice) {
    const Schedule& schedule = *candidates.find(selection.choice->schedule);
    selection.library = schedule.library;
    const std::string why =
        selection.tuned ? "the best on record"
        : candidates.schedules.size() == 1
            ? "default config"
            : fmt::format("estimated fastest of {} schedules", candidates.schedules.size());
    candidates.refusals.insert(candidates.refusals.begin(), fmt::format("{} ({})", schedule.summary, why));
  }
  selection.reason = fmt::format("{}", fmt::join(candidates.refusals, "; "));
  return selection;
}

Selection select_choice(const Workload& workload, const Target& target, const Choice& choice) {
  const schedules::Candidates candidates = schedules::schedules_for(workload, target);
  if (const auto problem = violation(candidates, choice)) {
    throw InputError("the schedule {} cannot run {} on {}: {}", choice.schedule, describe(workload),
                     to_string(target.library), *problem);
  }
  return {choice, candidates.find(choice.schedule)->library, false, "as asked"};
}

}  // namespace tilewright
