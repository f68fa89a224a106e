#include "autotune/proposals.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace tilewright::search {
namespace {

// The evolution behind one proposal.
constexpr size_t kParents = 12, kNewcomers = 48, kChildren = 64, kGenerations = 2;
/// Draws that must all miss before a space counts as sparse, and the largest such space that is then walked.
constexpr int kDraws = 2000;
constexpr double kLargestWalk = 1 << 16;

std::optional<Config> draw_new(const Branch& branch, Random& random, int draws) {
  for (int draw = 0; draw < draws; ++draw) {
    if (Config config = random_config(*branch.space, random); branch.is_new(config)) return config;
  }
  return std::nullopt;
}

/// Favours the front of a list that is sorted best first.
size_t draw_rank(Random& random, size_t count) {
  return static_cast<size_t>(std::pow(draw_fraction(random), 2) * static_cast<double>(count));
}

std::vector<Config> fastest_configs(const Branch& branch, size_t count) {
  std::vector<Config> configs;
  for (const Sample& sample : branch.samples) {
    if (configs.size() < count && sample.milliseconds != kNever) configs.push_back(sample.config);
  }
  if (configs.empty()) configs.push_back(branch.space->default_config);
  return configs;
}

Config breed(const Branch& branch, const std::vector<Config>& parents, Random& random) {
  const Config& parent = parents[draw_rank(random, parents.size())];
  const Config& mate = parents[draw_index(random, parents.size())];
  return mutate(*branch.space, parent, mate, random);
}

}  // namespace

std::optional<Config> any_new(const Branch& branch, Random& random) {
  const double count = count_configs(*branch.space);
  if (auto config = draw_new(branch, random, static_cast<int>(std::min<double>(kDraws, count))))
    return config;
  if (count > kLargestWalk) return std::nullopt;
  const auto size = static_cast<uint64_t>(count);
  for (uint64_t step = 0, start = draw_index(random, size); step < size; ++step) {
    if (Config config = config_at(*branch.space, (start + step) % size); branch.is_new(config)) return config;
  }
  return std::nullopt;
}

std::optional<Config> novel_stranger(const Branch& branch, Random& random) {
  // By tries. They level off, or a value that is never valid would come to fill every draw.
  constexpr std::array<size_t, 4> kTickets = {32, 4, 2, 1};
  SearchSpace leaning = *branch.space;
  for (Knob& knob : leaning.knobs) {
    for (const int64_t value : std::exchange(knob.values, {})) {
      const auto tries =
          std::ranges::count(branch.seen, value, [&](const Config& config) { return config.at(knob.name); });
      knob.values.insert(knob.values.end(), kTickets[std::min<size_t>(tries, kTickets.size() - 1)], value);
    }
  }
  constexpr int kLeaningDraws = 200;
  for (int draw = 0; draw < kLeaningDraws; ++draw) {
    if (Config config = random_config(leaning, random); branch.is_new(config)) return config;
  }
  return std::nullopt;
}

std::optional<Config> promising_stranger(const Branch& branch, Random& random) {
  constexpr int kStrangers = 12;
  std::optional<Config> best;
  for (int stranger = 0; stranger < kStrangers; ++stranger) {
    std::optional<Config> config = draw_new(branch, random, kDraws / kStrangers);
    if (config && (!best || branch.promise(*config) > branch.promise(*best))) best = std::move(config);
  }
  return best;
}

std::optional<Config> unranked_move(const Branch& branch, Random& random) {
  const std::vector<Config> parents = fastest_configs(branch, 3);
  for (size_t attempt = 0; attempt < kChildren; ++attempt) {
    if (Config config = breed(branch, parents, random); branch.is_new(config)) return config;
  }
  return std::nullopt;
}

std::optional<Config> evolve(const Branch& branch, std::vector<Config> brood, Random& random) {
  for (size_t newcomer = 0; newcomer < kNewcomers; ++newcomer)
    brood.push_back(random_config(*branch.space, random));
  // The schedule's estimate counts for less as the trials that the model has learnt from grow in number.
  const double trust = 8 / (8 + static_cast<double>(branch.family->rows.size()));
  std::set<Config> met;
  std::vector<std::pair<float, Config>> scored;
  std::vector<Config> parents = fastest_configs(branch, kParents / 2);
  for (size_t generation = 0; generation < kGenerations; ++generation) {
    for (size_t child = 0; child < kChildren; ++child) brood.push_back(breed(branch, parents, random));

    std::vector<Features> rows;
    const size_t first = scored.size();
    for (Config& config : brood) {
      if (branch.seen.contains(config) || !met.insert(config).second) continue;
      const std::optional<double> promise = branch.promise(config);
      if (!promise) continue;
      rows.push_back(features_of(*branch.space, config, branch.problem->extents, *promise));
      scored.emplace_back(trust * *promise, std::move(config));
    }
    const std::vector<float> scores = branch.family->model->predict(rows);
    for (size_t index = 0; index < scores.size(); ++index) scored[first + index].first += scores[index];
    brood.clear();

    std::ranges::stable_sort(scored, std::greater{}, &std::pair<float, Config>::first);
    scored.resize(std::min(scored.size(), kParents));
    if (!scored.empty()) parents.clear();
    for (const auto& [score, config] : scored) parents.push_back(config);
  }
  if (scored.empty()) return std::nullopt;
  return scored.front().second;
}

}  // namespace tilewright::search
