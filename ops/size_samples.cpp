#include "ops/size_samples.hpp"

#include <algorithm>
#include <bit>

#include "ops/live_sizes.hpp"

namespace tilewright {
namespace {

/// How far from the wanted value a symbol is moved.
constexpr int64_t kWidestSearch = 1 << 13;

bool is_met(const SizeRule& rule, const SizeValues& values) {
  return rule.is_met(rule.left.evaluate(values), rule.right.evaluate(values));
}

int64_t doubled(int64_t value, const Symbol& symbol) {
  return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value) + 1)), symbol.most);
}

}  // namespace

SizeSampler::SizeSampler(const Graph& graph)
    : extents_(symbols_of(graph)), symbols_(symbols_of(graph, true)), rules_(size_rules_of(graph)) {}

SizeSampler::SizeSampler(std::span<const TensorType> types, std::vector<SizeRule> rules)
    : rules_(std::move(rules)) {
  for (const TensorType& type : types) {
    for (const Size& size : type.live) size.list_symbols(extents_);
  }
  symbols_ = extents_;
  for (const SizeRule& rule : rules_) {
    rule.left.list_symbols(symbols_);
    rule.right.list_symbols(symbols_);
  }
}

/// Moves one symbol the least way that meets this rule, and keeps to those before it.
bool SizeSampler::mend(size_t rule, SizeValues& values, const SizeValues& held) const {
  std::vector<Symbol> movable;
  rules_[rule].left.list_symbols(movable);
  rules_[rule].right.list_symbols(movable);
  std::erase_if(movable, [&](const Symbol& symbol) { return held.contains(symbol.name); });
  for (int64_t distance = 1; distance <= kWidestSearch && !movable.empty(); ++distance) {
    for (const Symbol& symbol : movable) {
      int64_t& value = values.at(symbol.name);
      const int64_t start = value;
      for (const int64_t tried : {start + distance, start - distance}) {
        value = tried;
        if (tried >= symbol.least && tried <= symbol.most && is_met(rules_[rule], values) &&
            std::all_of(rules_.begin(), rules_.begin() + rule,
                        [&](const SizeRule& each) { return is_met(each, values); }))
          return true;
      }
      value = start;
    }
  }
  return false;
}

std::optional<SizeValues> SizeSampler::near(const SizeValues& wanted, const SizeValues& held) const {
  SizeValues values = held;
  for (const Symbol& symbol : symbols_) {
    const auto found = wanted.find(symbol.name);
    values.try_emplace(symbol.name, found == wanted.end()
                                        ? symbol.least
                                        : std::clamp(found->second, symbol.least, symbol.most));
  }
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    if (!is_met(rules_[rule], values) && !mend(rule, values, held)) return std::nullopt;
  }
  return values;
}

std::vector<SizeValues> SizeSampler::ladder() const {
  SizeValues wanted;
  for (const Symbol& symbol : symbols_) wanted[symbol.name] = symbol.least;
  for (const Symbol& symbol : extents_) wanted[symbol.name] = std::max<int64_t>(symbol.least, 1);
  const auto room = [&](const Symbol& symbol) {
    return static_cast<double>(symbol.most) / static_cast<double>(wanted[symbol.name]);
  };
  std::vector<SizeValues> samples;
  for (;;) {
    if (const auto sample = near(wanted); sample && std::ranges::count(samples, *sample) == 0)
      samples.push_back(*sample);
    const auto next = std::ranges::max_element(extents_, {}, room);
    if (next == extents_.end() || room(*next) <= 1) break;
    wanted[next->name] = doubled(wanted[next->name], *next);
  }
  if (samples.empty()) samples.push_back(wanted);
  return samples;
}

std::vector<SizeValues> SizeSampler::side_ladders() const {
  std::vector<SizeValues> samples;
  for (const Symbol& symbol : extents_) {
    SizeValues lowest;
    for (const Symbol& other : extents_) lowest[other.name] = 1;
    for (int64_t value = std::max<int64_t>(symbol.least, 1); value < symbol.most;) {
      lowest[symbol.name] = value = doubled(value, symbol);
      std::optional<SizeValues> sample = near(lowest, {{symbol.name, value}});
      if (!sample) sample = near(lowest);
      if (sample) samples.push_back(*sample);
    }
  }
  return samples;
}

}  // namespace tilewright
