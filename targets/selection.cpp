#include "targets/selection.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.hpp"
#include "schedules/schedule.hpp"

namespace tilewright {
namespace {

using schedules::Schedule;

struct Ranked {
  const Schedule* schedule;
  Config config;
  double cycles;
};

/// The schedules that have a config which fits the device, the likely fastest first.
std::vector<Ranked> rank(schedules::Offers& offers) {
  std::vector<Ranked> ranked;
  for (const Schedule& schedule : offers.schedules) {
    Config config = schedule.default_config();
    if (const schedules::Refusal refusal = schedule.refusal(config)) {
      offers.refusals.push_back(fmt::format("not {}, as {}", schedule.name, *refusal));
      continue;
    }
    const double cycles = schedule.estimate(config);
    ranked.push_back({&schedule, std::move(config), cycles});
  }
  std::ranges::stable_sort(ranked, {}, &Ranked::cycles);
  return ranked;
}

const Schedule* find_schedule(const schedules::Offers& offers, const std::string& name) {
  const auto found = std::ranges::find(offers.schedules, name, &Schedule::name);
  return found == offers.schedules.end() ? nullptr : &*found;
}

std::optional<std::string> violation(const schedules::Offers& offers, const Choice& choice) {
  const Schedule* schedule = find_schedule(offers, choice.schedule);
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
  schedules::Offers offers = schedules::schedules_for(workload, target);
  std::vector<SearchSpace> spaces;
  for (const Ranked& entry : rank(offers)) {
    spaces.push_back({entry.schedule->name, entry.schedule->version, entry.schedule->knobs, entry.config});
  }
  return spaces;
}

std::optional<std::string> find_violation(const Workload& workload, const Target& target,
                                          const Choice& choice) {
  return violation(schedules::schedules_for(workload, target), choice);
}

std::optional<double> estimate_cycles(const Workload& workload, const Target& target, const Choice& choice) {
  const schedules::Offers offers = schedules::schedules_for(workload, target);
  if (violation(offers, choice)) return std::nullopt;
  return find_schedule(offers, choice.schedule)->estimate(choice.config);
}

Selection select_schedule(const Workload& workload, const Target& target, ChoiceSource* choices) {
  schedules::Offers offers = schedules::schedules_for(workload, target);
  ChoiceSource::Answer answer;
  if (choices != nullptr && target.opt_level >= 2 && !offers.schedules.empty())
    answer = choices->find(workload, target);
  if (!answer.note.empty()) offers.refusals.push_back(answer.note);

  Selection selection;
  if (answer.choice) {
    if (const auto problem = violation(offers, *answer.choice)) {
      offers.refusals.push_back("its tuning record is passed over, as " + *problem);
    } else {
      selection = {.choice = answer.choice, .tuned = true};
    }
  }
  if (!selection.choice) {
    if (const std::vector<Ranked> ranked = rank(offers); !ranked.empty()) {
      selection.choice = Choice{ranked[0].schedule->name, ranked[0].config};
    }
  }
  if (selection.choice) {
    const Schedule& schedule = *find_schedule(offers, selection.choice->schedule);
    selection.library = schedule.library;
    const std::string why = selection.tuned ? "the best on record"
                            : offers.schedules.size() == 1
                                ? "default config"
                                : fmt::format("estimated fastest of {} schedules", offers.schedules.size());
    offers.refusals.insert(offers.refusals.begin(), fmt::format("{} ({})", schedule.summary, why));
  }
  selection.reason = fmt::format("{}", fmt::join(offers.refusals, "; "));
  return selection;
}

Selection select_choice(const Workload& workload, const Target& target, const Choice& choice) {
  const schedules::Offers offers = schedules::schedules_for(workload, target);
  if (const auto problem = violation(offers, choice)) {
    throw InputError("the schedule {} cannot run {} on {}: {}", choice.schedule, describe(workload),
                     to_string(target.library), *problem);
  }
  return {choice, find_schedule(offers, choice.schedule)->library, false, "as asked"};
}

}  // namespace tilewright
