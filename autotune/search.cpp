#include "autotune/search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <utility>

#include "autotune/proposals.hpp"

namespace tilewright {
namespace {

using namespace search;

// Proposals that bypass the cost model keep it from only confirming itself.
constexpr double kRandomShare = 0.05, kUnrankedMoveShare = 0.15, kPrecedentShare = 0.1;
/// More random proposals are added, up to this share, as trials go by without a gain.
constexpr double kStalledShare = 0.2, kStalledTrials = 8;
/// Of the random proposals, those that the schedule's estimate has no say in.
constexpr double kNovelShare = 0.7;
constexpr size_t kNearestPrecedents = 3;
constexpr size_t kFewestRows = 8, kMostRows = 1500;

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
