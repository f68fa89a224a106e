// A schedule's config is a struct of its own. A Space names its members as knobs, and says which values they
// take.
#pragma once

#include <algorithm>
#include <limits>

#include "schedules/knobs.hpp"
#include "schedules/learned_cost.hpp"

namespace tilewright::schedules {

/// Ascending.
using Values = std::vector<int64_t>;

/// Those of `values` that are at most `limit`, and always the first.
inline Values up_to(Values values, int64_t limit) {
  values.erase(std::upper_bound(values.begin() + 1, values.end(), limit), values.end());
  return values;
}

/// Members of `Settings` that are not listed keep their initial values.
template <typename Settings>
struct Space {
  struct Entry {
    std::string name;
    int Settings::* member;
    Values values;
  };
  std::vector<Entry> entries;

  Space with(const std::vector<Entry>& more) const {
    Space result = *this;
    result.entries.insert(result.entries.end(), more.begin(), more.end());
    return result;
  }

  Settings read(const Config& config) const {
    Settings settings;
    for (const Entry& entry : entries) settings.*entry.member = static_cast<int>(config.at(entry.name));
    return settings;
  }

  void append_to(std::vector<Knob>& knobs) const {
    for (const Entry& entry : entries) knobs.push_back({entry.name, entry.values});
  }

  Config write(const Settings& settings) const {
    Config config;
    for (const Entry& entry : entries) config[entry.name] = settings.*entry.member;
    return config;
  }

  /// Lowers each member to a value of its knob, or else raises it to the first.
  Settings nearest(const Settings& wanted) const {
    Settings settings;
    for (const Entry& entry : entries)
      settings.*entry.member = static_cast<int>(up_to(entry.values, wanted.*entry.member).back());
    return settings;
  }

  /// Keeps only the listed values of these knobs. One with none left keeps its largest.
  Space narrowed(const std::vector<std::pair<int Settings::*, Values>>& kept) const {
    Space result = *this;
    for (const auto& wanted : kept) {
      Values& values = std::ranges::find(result.entries, wanted.first, &Entry::member)->values;
      const int64_t largest = values.back();
      std::erase_if(values, [&](int64_t value) { return std::ranges::count(wanted.second, value) == 0; });
      if (values.empty()) values = {largest};
    }
    return result;
  }

  /// The best that `descend` finds from `start`, by a cost that is nothing for a point that is refused.
  Settings improved(const Settings& start,
                    const std::function<std::optional<double>(const Settings&)>& cost) const {
    std::vector<int> sizes;
    Digits digits;
    for (const Entry& entry : entries) {
      sizes.push_back(static_cast<int>(entry.values.size()));
      digits.push_back(static_cast<int>(up_to(entry.values, start.*entry.member).size()) - 1);
    }
    const auto at = [&](const Digits& point) {
      Settings settings;
      for (size_t knob = 0; knob < point.size(); ++knob)
        settings.*entries[knob].member = static_cast<int>(entries[knob].values[point[knob]]);
      return settings;
    };
    return at(descend(sizes, digits, [&](const Digits& point) { return cost(at(point)); }));
  }

  /// Tries every point, and gives the one that `schedule` estimates to be fastest. If it refuses all, the
  /// first.
  Settings cheapest(const auto& schedule) const {
    Settings settings;
    for (const Entry& entry : entries) settings.*entry.member = static_cast<int>(entry.values[0]);
    Settings best = settings;
    double least = std::numeric_limits<double>::infinity();
    std::vector<size_t> digits(entries.size(), 0);
    for (size_t carry = 0; carry < entries.size();) {
      if (const double cost = schedule.estimate(settings); cost < least && !schedule.refusal(settings)) {
        least = cost;
        best = settings;
      }
      for (carry = 0; carry < entries.size(); ++carry) {
        digits[carry] = (digits[carry] + 1) % entries[carry].values.size();
        settings.*entries[carry].member = static_cast<int>(entries[carry].values[digits[carry]]);
        if (digits[carry] != 0) break;
      }
    }
    return best;
  }
};

}  // namespace tilewright::schedules
