#include "autotune/search.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "autotune/allocation.hpp"
#include "autotune/record.hpp"

namespace tilewright {
namespace {

const std::vector<int64_t> kPowers = {1, 2, 4, 8, 16, 32};

std::optional<double> valid_if(bool condition) { return condition ? std::optional(0.0) : std::nullopt; }

/// A made-up GPU: 6^7 configs, of which most break its limits.
SearchProblem tiled_problem(int64_t size = 64) {
  SearchSpace space{.schedule = "tiled"};
  for (const char* name : {"tile_m", "tile_n", "group_m", "group_n", "depth", "split", "vector"}) {
    space.knobs.push_back({name, kPowers});
    space.default_config[name] = 2;
  }
  return {{space}, std::vector<int64_t>(kExtentCount, size), [](const Choice& choice) {
            const Config& knobs = choice.config;
            return valid_if(knobs.at("tile_m") * knobs.at("tile_n") <= 64 &&
                            knobs.at("group_m") * knobs.at("group_n") * knobs.at("split") <= 256);
          }};
}

/// 1 at its best, which depends on products of knobs.
double tiled_time(const Choice& choice) {
  const auto log = [&](const char* name) { return std::log2(choice.config.at(name)); };
  return std::exp(0.25 * std::abs(log("tile_m") + log("tile_n") - 5) + 0.1 * std::abs(log("tile_m") - 3) +
                  0.25 * std::abs(log("group_m") + log("group_n") + log("split") - 7) +
                  0.1 * std::abs(log("group_n") - 4) + 0.15 * std::abs(log("depth") - 4) +
                  0.15 * std::abs(log("split") - 2) + 0.1 * std::abs(log("vector") - 2));
}

std::vector<Choice> run(Search& search, int trials, double (*time)(const Choice&) = tiled_time) {
  std::vector<Choice> tried;
  while (std::ssize(tried) < trials) {
    const std::optional<Choice> choice = search.propose(0);
    if (!choice) break;
    search.observe(0, *choice, time(*choice));
    tried.push_back(*choice);
  }
  return tried;
}

double best_time(Strategy strategy, uint64_t seed, int trials) {
  Search search({tiled_problem()}, {}, strategy, seed);
  double best = INFINITY;
  for (const Choice& choice : run(search, trials)) best = std::min(best, tiled_time(choice));
  return best;
}

TEST(Search, GuidedBeatsRandomThatHasThriceTheTrials) {
  double guided = 1, random = 1;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    guided *= best_time(Strategy::Guided, seed, 100);
    random *= best_time(Strategy::Random, seed, 300);
  }
  EXPECT_LT(guided, random);
}

TEST(Search, ASeedFixesTheProposals) {
  for (const Strategy strategy : {Strategy::Guided, Strategy::Random}) {
    Search first({tiled_problem()}, {}, strategy, 7), again({tiled_problem()}, {}, strategy, 7);
    Search other({tiled_problem()}, {}, strategy, 8);
    const std::vector<Choice> tried = run(first, 25);
    EXPECT_EQ(tried, run(again, 25));
    EXPECT_NE(tried, run(other, 25));
  }
}

TEST(Search, TriesEachValidConfigOfASmallSpaceOnceAndThenStops) {
  const SearchProblem problem{
      {{"pair", 1, {{"a", kPowers}, {"b", kPowers}}, {{"a", 1}, {"b", 1}}}, {"bare"}},
      std::vector<int64_t>(kExtentCount, 8),
      [](const Choice& choice) {
        return valid_if(choice.config.empty() || choice.config.at("a") <= choice.config.at("b"));
      }};
  for (const Strategy strategy : {Strategy::Guided, Strategy::Random}) {
    Search search({problem}, {}, strategy, 0);
    const Choice crashed{"pair", {{"a", 2}, {"b", 4}}};
    search.observe(0, crashed, std::nullopt);
    const std::vector<Choice> tried = run(search, 1000, [](const Choice&) { return 1.0; });
    std::set<std::string> distinct;
    for (const Choice& choice : tried) {
      EXPECT_TRUE(problem.estimate(choice));
      EXPECT_NE(choice, crashed);
      distinct.insert(to_string(choice));
    }
    // 21 ordered pairs less the one that crashed, and the schedule without knobs.
    EXPECT_EQ(tried.size(), 21);
    EXPECT_EQ(distinct.size(), 21);
  }
}

TEST(Search, StartsFromTheDefaultAndTheMostSimilarWorkload) {
  const SearchProblem problem = tiled_problem(64);
  Choice near{"tiled", problem.spaces[0].default_config}, far = near;
  near.config["depth"] = 15;
  far.config["depth"] = 1;
  Search search({problem}, {{tiled_problem(4096).extents, far}, {tiled_problem(48).extents, near}},
                Strategy::Guided, 0);
  const std::vector<Choice> tried = run(search, 3);
  EXPECT_EQ(tried[0].config, problem.spaces[0].default_config);
  EXPECT_EQ(tried[1].config.at("depth"), 16);
  EXPECT_EQ(tried[2], far);
}

TEST(Search, MovesToTheFasterSchedule) {
  SearchProblem problem = tiled_problem();
  problem.spaces.push_back(problem.spaces[0]);
  problem.spaces[1].schedule = "winograd";
  Search search({problem}, {}, Strategy::Guided, 0);
  const std::vector<Choice> tried = run(search, 80, [](const Choice& choice) {
    return tiled_time(choice) * (choice.schedule == "tiled" ? 3 : 1);
  });
  EXPECT_GT(std::ranges::count(tried, "winograd", &Choice::schedule), 56);
}

/// A second schedule is slow but for one corner of its space, which its estimate dislikes.
TEST(Search, FindsWhatAWrongEstimateHides) {
  SearchProblem problem = tiled_problem();
  problem.spaces.push_back(problem.spaces[0]);
  problem.spaces[1].schedule = "direct";
  problem.estimate = [is_valid = problem.estimate](const Choice& choice) {
    return is_valid(choice) ? std::optional<double>(choice.config.at("split")) : std::nullopt;
  };
  const auto time = [](const Choice& choice) {
    if (choice.schedule == "tiled") return tiled_time(choice);
    return choice.config.at("split") == 32 && choice.config.at("depth") >= 2 ? 0.5 : 12.0;
  };
  int found = 0;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Search search({problem}, {}, Strategy::Guided, seed);
    found += std::ranges::any_of(run(search, 40, time), [&](const Choice& each) { return time(each) < 1; })
                 ? 1
                 : 0;
  }
  EXPECT_GE(found, 4);
}

std::vector<int> share_out(Allocator& allocator, const std::function<double(size_t, int)>& time,
                           std::vector<double> seconds = {1, 1}) {
  std::vector<int> trials(2);
  for (int trial = 0; trial < 400; ++trial) {
    const size_t task = allocator.next().value();
    allocator.finish(task, time(task, ++trials[task]), seconds[task]);
  }
  return trials;
}

TEST(Allocator, FollowsEachKernelsShareOfTheModelsTime) {
  Allocator allocator;
  allocator.add_task(/*uses=*/6, 1.0);
  allocator.add_task(/*uses=*/1, 2.0);
  EXPECT_NEAR(share_out(allocator, [](size_t task, int) { return task == 0 ? 1.0 : 2.0; })[0], 300, 5);
}

TEST(Allocator, FavoursTasksThatStillImproveOrAreCheapToTry) {
  Allocator improving, cheap;
  for (Allocator* allocator : {&improving, &improving, &cheap, &cheap}) allocator->add_task(1, 1.0);
  EXPECT_GT(
      share_out(improving, [](size_t task, int trial) { return task == 0 ? 1 : std::pow(0.999, trial); })[1],
      200);
  EXPECT_GT(share_out(cheap, [](size_t, int) { return 1.0; }, {4, 1})[1], 280);
}

TEST(Allocator, EndsWhenEveryTaskIsClosed) {
  Allocator allocator;
  allocator.add_task(1, 9.0);
  allocator.add_task(1, 1.0);
  allocator.close(0);
  EXPECT_EQ(allocator.next(), 1);
  allocator.close(1);
  EXPECT_EQ(allocator.next(), std::nullopt);
}

}  // namespace
}  // namespace tilewright
