#include "autotune/moves.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace tilewright {
namespace {

enum class Change { None, Step, Up, Down, Redraw, FromMate };

/// Changes to as many distinct knobs, picked at random.
struct Move {
  std::array<Change, 4> changes;
  int weight;
};

constexpr std::array<Move, 6> kMoves = {{
    {{Change::Step}, 6},
    {{Change::Redraw}, 3},
    // Limits bind products, such as threads or registers, so the way along a limit is a trade.
    {{Change::Up, Change::Down}, 4},
    {{Change::Step, Change::Step}, 3},
    {{Change::Step, Change::Step, Change::Redraw}, 2},
    {{Change::FromMate, Change::FromMate, Change::FromMate, Change::FromMate}, 2},
}};

const Move& draw_move(Random& random) {
  int total = 0;
  for (const Move& move : kMoves) total += move.weight;
  auto remaining = static_cast<int>(draw_index(random, total));
  for (const Move& move : kMoves) {
    if (remaining < move.weight) return move;
    remaining -= move.weight;
  }
  return kMoves.front();
}

int64_t nearest_position(const Knob& knob, int64_t value) {
  return std::ranges::min_element(knob.values, {}, [&](int64_t each) { return std::abs(each - value); }) -
         knob.values.begin();
}

/// The knob must have two values or more. At either end of them, a step turns round.
int64_t stepped(const Knob& knob, int64_t value, int direction) {
  const int64_t position = nearest_position(knob, value);
  const bool inside = position + direction >= 0 && position + direction < std::ssize(knob.values);
  return knob.values[inside ? position + direction : position - direction];
}

}  // namespace

double count_configs(const SearchSpace& space) {
  double count = 1;
  for (const Knob& knob : space.knobs) count *= static_cast<double>(knob.values.size());
  return count;
}

Config config_at(const SearchSpace& space, uint64_t position) {
  Config config;
  for (const Knob& knob : space.knobs) {
    config[knob.name] = knob.values[position % knob.values.size()];
    position /= knob.values.size();
  }
  return config;
}

Config random_config(const SearchSpace& space, Random& random) {
  Config config;
  for (const Knob& knob : space.knobs)
    config[knob.name] = knob.values[draw_index(random, knob.values.size())];
  return config;
}

Config nearest_config(const SearchSpace& space, const Config& foreign) {
  Config config = space.default_config;
  for (const Knob& knob : space.knobs) {
    const auto found = foreign.find(knob.name);
    if (found != foreign.end()) config[knob.name] = knob.values[nearest_position(knob, found->second)];
  }
  return config;
}

Config mutate(const SearchSpace& space, Config config, const Config& mate, Random& random) {
  std::vector<const Knob*> movable;
  for (const Knob& knob : space.knobs) {
    if (knob.values.size() > 1) movable.push_back(&knob);
  }
  for (const Change change : draw_move(random).changes) {
    if (change == Change::None || movable.empty()) break;
    const auto picked = movable.begin() + static_cast<ptrdiff_t>(draw_index(random, movable.size()));
    const Knob& knob = **picked;
    movable.erase(picked);
    int64_t& value = config.at(knob.name);
    switch (change) {
      case Change::Step: value = stepped(knob, value, draw_index(random, 2) == 0 ? -1 : 1); break;
      case Change::Up: value = stepped(knob, value, 1); break;
      case Change::Down: value = stepped(knob, value, -1); break;
      case Change::Redraw: value = knob.values[draw_index(random, knob.values.size())]; break;
      case Change::FromMate: value = mate.at(knob.name); break;
      case Change::None: break;
    }
  }
  return config;
}

}  // namespace tilewright
