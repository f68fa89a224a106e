// Ways to get from one config to another within a schedule's knob space.
#pragma once

#include <cstdint>
#include <random>

#include "schedules/knobs.hpp"

namespace tilewright {

using Random = std::mt19937_64;

/// Uniform below `count`. The standard's distributions differ between libraries, and a seed should not.
inline size_t draw_index(Random& random, size_t count) { return random() % count; }
/// Uniform in [0, 1).
inline double draw_fraction(Random& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

/// The number of configs, valid or not; a double, since it can be huge.
double count_configs(const SearchSpace& space);
/// The configs in a fixed order.
Config config_at(const SearchSpace& space, uint64_t position);
Config random_config(const SearchSpace& space, Random& random);

/// The config of this space that is closest to one from another workload's.
Config nearest_config(const SearchSpace& space, const Config& foreign);

/// `config` after one random move, which may take knobs from `mate`.
Config mutate(const SearchSpace& space, Config config, const Config& mate, Random& random);

}  // namespace tilewright
