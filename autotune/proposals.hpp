// The ways to come by a valid config that a branch has not tried. Each may find none.
#pragma once

#include "autotune/branch.hpp"
#include "autotune/moves.hpp"

namespace tilewright::search {

/// Finds the last few configs of a small space too.
std::optional<Config> any_new(const Branch& branch, Random& random);

/// A random config that leans to the values tried least. Limits make a knob's extremes rare among valid
/// configs, so uniform draws would be slow to reach them.
std::optional<Config> novel_stranger(const Branch& branch, Random& random);

/// The best of a few random configs by the schedule's estimate: far from what was tried, but seldom hopeless.
std::optional<Config> promising_stranger(const Branch& branch, Random& random);

/// A small change to one of the fastest configs, which the cost model has no say in.
std::optional<Config> unranked_move(const Branch& branch, Random& random);

/// Breeds from the fastest configs and from `brood`, keeps what the model likes, and returns the untried
/// best.
std::optional<Config> evolve(const Branch& branch, std::vector<Config> brood, Random& random);

}  // namespace tilewright::search
