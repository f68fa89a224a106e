#include "autotune/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "autotune/cost_model.hpp"
#include "autotune/moves.hpp"

namespace tilewright {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// Proposals that bypass the cost model keep it from only confirming itself.
constexpr double kRandomShare = 0.05, kUnrankedMoveShare = 0.15, kPrecedentShare = 0.1;
/// More random proposals are added, up to this share, as trials go by without a gain.
constexpr double kStalledShare = 0.2, kStalledTrials = 8;
/// Of the random proposals, those that the schedule's estimate has no say in.
constexpr double kNovelShare = 0.7;
/// A schedule's first trials, over all workloads, survey its space. The default comes from the estimate, so
/// where that is wrong, a slow default and its slow neighbours say nothing about the rest.
constexpr size_t kSurveyTrials = 12;
constexpr size_t kNearestPrecedents = 3;
// The evolution behind one proposal.
constexpr size_t kParents = 12, kNewcomers = 48, kChildren = 64, kGenerations = 2;
constexpr size_t kFewestRows = 8, kMostRows = 1500;
/// Draws that must all miss before a space counts as sparse, and the largest such space that is then walked.
constexpr int kDraws = 2000;
constexpr double kLargestWalk = 1 << 16;

struct Sample {
  Config config;
  /// kNever for a failure.
  double milliseconds;
};

struct Family;

/// The search within one schedule for one workload.
struct Branch {
  const SearchProblem* problem;
  const SearchSpace* space;
  Family* family;
  double default_estimate;
  std::set<Config> seen;
  /// Fastest first.
  std::vector<Sample> samples;
  /// Trials since its best time last fell by 1%.
  int stalled = 0;
  bool exhausted = false;

  double best() const { return samples.empty() ? kNever : samples.front().milliseconds; }
  /// The config's speed against the default's, by the schedule's estimate; nothing if it is invalid.
  std::optional<double> promise(const Config& config) const {
    const std::optional<double> estimate = problem->estimate({space->schedule, config});
    if (!estimate) return std::nullopt;
    return *estimate > 0 && default_estimate > 0 ? default_estimate / *estimate : 1;
  }
  bool is_new(const Config& config) const { return !seen.contains(config) && promise(config); }
};

/// The branches with the same schedule and knobs. They share a cost model.
struct Family {
  struct Row {
    const Branch* branch;
    Features features;
    double milliseconds;
  };
  std::vector<const Branch*> branches;
  std::deque<Row> rows;
  size_t rows_since_training = 0;
  std::optional<CostModel> model;

  bool is_surveyed() const {
    size_t trials = 0;
    for (const Branch* branch : branches) trials += branch->seen.size();
    return trials >= kSurveyTrials;
  }
};

double distance(std::span<const int64_t> first, std::span<const int64_t> second) {
  double sum = 0;
  for (size_t index = 0; index < first.size(); ++index) {
    sum += std::abs(std::log2(static_cast<double>(first[index]) / static_cast<double>(second[index])));
  }
  return sum;
}

/// Trains anew once the trials have grown by a few per cent, which keeps training a small share of the time.
void refresh_model(Family& family) {
  if (family.rows.size() < kFewestRows) return;
  if (family.model && family.rows_since_training < std::max<size_t>(2, family.rows.size() / 32)) return;
  std::vector<Features> rows;
  std::vector<float> scores;
  for (const Family::Row& row : family.rows) {
    rows.push_back(row.features);
    scores.push_back(row.milliseconds == kNever ? 0
                                                : static_cast<float>(row.branch->best() / row.milliseconds));
  }
  family.model.emplace(rows, scores);
  family.rows_since_training = 0;
}

std::optional<Config> draw_new(const Branch& branch, Random& random, int draws) {
  for (int draw = 0; draw < draws; ++draw) {
    if (Config config = random_config(*branch.space, random); branch.is_new(config)) return config;
  }
  return std::nullopt;
}

/// Finds the last few configs of a small space too.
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

/// A random config that leans to the values tried least. Limits make a knob's extremes rare among valid
/// configs, so uniform draws would be slow to reach them.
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

/// The best of a few random configs by the schedule's estimate: far from what was tried, but seldom hopeless.
std::optional<Config> promising_stranger(const Branch& branch, Random& random) {
  constexpr int kStrangers = 12;
  std::optional<Config> best;
  for (int stranger = 0; stranger < kStrangers; ++stranger) {
    std::optional<Config> config = draw_new(branch, random, kDraws / kStrangers);
    if (config && (!best || branch.promise(*config) > branch.promise(*best))) best = std::move(config);
  }
  return best;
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

std::optional<Config> unranked_move(const Branch& branch, Random& random) {
  const std::vector<Config> parents = fastest_configs(branch, 3);
  for (size_t attempt = 0; attempt < kChildren; ++attempt) {
    if (Config config = breed(branch, parents, random); branch.is_new(config)) return config;
  }
  return std::nullopt;
}

/// Breeds from the fastest configs and from `brood`, keeps what the model likes, and returns the untried
/// best.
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

}  // namespace

class Search::State {
 public:
  State(std::vector<SearchProblem> problems, std::vector<Precedent> precedents, Strategy strategy,
        uint64_t seed)
      : problems_(std::move(problems)), precedents_(std::move(precedents)), strategy_(strategy) {
    for (const SearchProblem& problem : problems_) {
      // A generator each, so that one workload's draws do not depend on how the time was shared out.
      std::seed_seq sequence{seed & 0xffffffff, seed >> 32, uint64_t{randoms_.size()}};
      randoms_.emplace_back(sequence);
      std::deque<Branch>& branches = branches_.emplace_back();
      for (const SearchSpace& space : problem.spaces) {
        std::string name = space.schedule;
        for (const Knob& knob : space.knobs) name += " " + knob.name;
        Family& family = families_[name];
        const double estimate = problem.estimate({space.schedule, space.default_config}).value_or(0);
        family.branches.push_back(&branches.emplace_back(Branch{&problem, &space, &family, estimate}));
      }
    }
  }

  std::optional<Choice> propose(size_t problem) {
    Random& random = randoms_.at(problem);
    if (strategy_ == Strategy::Guided) {
      for (Branch& branch : branches_[problem]) {
        if (branch.is_new(branch.space->default_config)) return take(branch, branch.space->default_config);
      }
    }
    while (Branch* branch = pick_branch(branches_[problem], random)) {
      std::optional<Config> config = strategy_ == Strategy::Guided ? guided(*branch, random) : std::nullopt;
      if (!config) config = any_new(*branch, random);
      if (config) return take(*branch, *config);
      branch->exhausted = true;
    }
    return std::nullopt;
  }

  /// The branch that the choice belongs to, now marked as having seen it; null for a choice of no space here.
  Branch* mark_seen(size_t problem, const Choice& choice) {
    for (Branch& branch : branches_.at(problem)) {
      if (branch.space->schedule != choice.schedule) continue;
      if (nearest_config(*branch.space, choice.config) != choice.config) return nullptr;
      branch.seen.insert(choice.config);
      return &branch;
    }
    return nullptr;
  }

  void observe(size_t problem, const Choice& choice, double milliseconds) {
    Branch* branch = mark_seen(problem, choice);
    if (branch == nullptr) return;
    branch->stalled = 1.01 * milliseconds < branch->best() ? 0 : branch->stalled + 1;
    std::erase_if(branch->samples, [&](const Sample& sample) { return sample.config == choice.config; });
    const auto place = std::ranges::upper_bound(branch->samples, milliseconds, {}, &Sample::milliseconds);
    branch->samples.insert(place, {choice.config, milliseconds});

    Family& family = *branch->family;
    family.rows.push_back({branch,
                           features_of(*branch->space, choice.config, branch->problem->extents,
                                       branch->promise(choice.config).value_or(0)),
                           milliseconds});
    if (family.rows.size() > kMostRows) family.rows.pop_front();
    ++family.rows_since_training;
  }

 private:
  static Choice take(Branch& branch, const Config& config) {
    branch.seen.insert(config);
    return {branch.space->schedule, config};
  }

  /// A slower schedule gets fewer trials, and ever fewer as its own trials confirm that it is slower.
  Branch* pick_branch(std::deque<Branch>& branches, Random& random) const {
    double fastest = kNever;
    for (const Branch& branch : branches) fastest = std::min(fastest, branch.best());
    Branch* picked = nullptr;
    double total = 0;
    for (Branch& branch : branches) {
      if (branch.exhausted) continue;
      double weight = 1;
      const bool is_judged = !branch.samples.empty() && branch.family->is_surveyed();
      if (strategy_ == Strategy::Guided && is_judged && branch.best() != fastest) {
        const double confidence = 1 + static_cast<double>(branch.samples.size()) / 6;
        weight = std::max(0.03, std::pow(fastest / branch.best(), std::min(confidence, 12.0)));
      }
      total += weight;
      if (draw_fraction(random) * total < weight) picked = &branch;
    }
    return picked;
  }

  /// The best configs of the most similar workloads, from earlier runs and from this one, fitted to this
  /// branch.
  std::vector<Config> nearest_precedents(const Branch& branch) const {
    std::multimap<double, const Config*> by_distance;
    const std::vector<int64_t>& extents = branch.problem->extents;
    for (const Precedent& precedent : precedents_) {
      if (precedent.choice.schedule != branch.space->schedule) continue;
      by_distance.emplace(distance(extents, precedent.extents), &precedent.choice.config);
    }
    for (const Branch* other : branch.family->branches) {
      // A workload's default says nothing that this one's own does not.
      if (other == &branch || other->best() == kNever) continue;
      if (other->samples.front().config == other->space->default_config) continue;
      by_distance.emplace(distance(extents, other->problem->extents), &other->samples.front().config);
    }
    std::vector<Config> configs;
    for (const auto& [_, config] : by_distance) {
      if (configs.size() < kNearestPrecedents) configs.push_back(nearest_config(*branch.space, *config));
    }
    return configs;
  }

  std::optional<Config> guided(const Branch& branch, Random& random) const {
    const std::vector<Config> precedents = nearest_precedents(branch);
    if (branch.seen.size() <= kNearestPrecedents || draw_fraction(random) < kPrecedentShare) {
      for (const Config& config : precedents) {
        if (branch.is_new(config)) return config;
      }
    }
    refresh_model(*branch.family);
    // While the model knows little, it needs variety more than it needs good configs.
    const double random_share = kRandomShare +
                                0.5 * std::exp(-static_cast<double>(branch.family->rows.size()) / 24) +
                                kStalledShare * branch.stalled / (branch.stalled + kStalledTrials);
    const double draw = draw_fraction(random);
    if (draw < random_share || !branch.family->is_surveyed()) {
      if (draw_fraction(random) < kNovelShare) return novel_stranger(branch, random);
      if (auto config = promising_stranger(branch, random)) return config;
    }
    if (draw < random_share + kUnrankedMoveShare || !branch.family->model)
      return unranked_move(branch, random);
    return evolve(branch, precedents, random);
  }

  std::vector<SearchProblem> problems_;
  std::vector<Precedent> precedents_;
  Strategy strategy_;
  std::vector<Random> randoms_;
  /// Deques, since families point at their branches.
  std::deque<std::deque<Branch>> branches_;
  std::map<std::string, Family> families_;
};

Search::Search(std::vector<SearchProblem> problems, std::vector<Precedent> precedents, Strategy strategy,
               uint64_t seed)
    : state_(std::make_unique<State>(std::move(problems), std::move(precedents), strategy, seed)) {}

Search::~Search() = default;

std::optional<Choice> Search::propose(size_t problem) { return state_->propose(problem); }

void Search::exclude(size_t problem, const Choice& choice) { state_->mark_seen(problem, choice); }

void Search::observe(size_t problem, const Choice& choice, std::optional<double> milliseconds) {
  state_->observe(problem, choice, milliseconds.value_or(kNever));
}

}  // namespace tilewright
