#include "relay_lite/variants.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "ops/size_samples.hpp"
#include "schedules/queries.hpp"

namespace tilewright {
namespace {

using Plan = VariantChooser::Plan;

/// Each costs a kernel's compiling and tuning.
constexpr size_t kMostVariants = 5;
/// A further variant must save this share of the time at some size.
constexpr double kLeastGain = 0.07;
/// What it is taken to cost that a knob is twice or half what a size would choose. A schedule's estimate does
/// not see all its knobs, and many schedules have none.
constexpr double kUnseenKnobCost = 0.02, kKnobCost = 0.08;
/// The most that a kernel is taken to lose at a size for which it was not made, as the logarithm of a ratio.
constexpr double kGreatestLoss = 3;

Workload made_for(const Workload& workload, const SizeValues& typical) {
  if (typical.empty()) return workload;
  return substituted(workload, [&](Symbol symbol) {
    symbol.typical = typical.at(symbol.name);
    return Size(symbol);
  });
}

/// A size that the workload may have, and what would be chosen for it alone.
struct Point {
  SizeValues values;
  std::vector<int64_t> extents;
  std::optional<Choice> choice;
  /// By candidate, the logarithm of its time here over that of `choice`.
  std::vector<double> losses;
};

double knob_distance(const Choice& one, const Choice& other) {
  double distance = one.schedule == other.schedule ? 0 : 1;
  for (const auto& [name, value] : one.config) {
    const auto found = other.config.find(name);
    if (found != other.config.end())
      distance += std::abs(std::log2(std::max(0.5, 1.0 * value) / std::max(0.5, 1.0 * found->second)));
  }
  return distance;
}

/// Picks variants greedily. The candidates are the choices of the points, and last the one for any size.
class Survey {
 public:
  Survey(const Workload& workload, const Target& target, const std::vector<SizeValues>& samples)
      : deciding_(schedules::deciding_extents(workload, target)) {
    std::set<std::vector<int>> seen;
    for (const SizeValues& values : samples) {
      Point point{values, deciding_.at(values).fixed()};
      std::vector<int> magnitudes;
      magnitudes.reserve(point.extents.size());
      for (const int64_t extent : point.extents)
        magnitudes.push_back(
            static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(extent, 0)))));
      if (std::ranges::count(magnitudes, 0) == 0 && seen.insert(magnitudes).second)
        points_.push_back(std::move(point));
    }
    std::ranges::stable_sort(points_, {},
                             [](const Point& point) { return Sizes(point.extents).product().most(); });
    if (deciding_.empty() || target.opt_level == 0) return;
    std::vector<std::optional<Choice>> candidates;
    candidates.reserve(points_.size() + 1);
    for (Point& point : points_)
      candidates.push_back(point.choice =
                               select_schedule(made_for(workload, point.values), target, nullptr).choice);
    candidates.push_back(select_schedule(workload, target, nullptr).choice);
    for (Point& point : points_) weigh(point, made_for(workload, point.values), target, candidates);
    while (chosen_.size() + 1 < kMostVariants && add_best()) {
    }
  }

  std::vector<Plan> plans() const {
    std::vector<Plan> plans;
    for (auto chosen = chosen_.rbegin(); chosen != chosen_.rend(); ++chosen) {
      Plan plan{.typical = points_[*chosen].values, .samples = samples_of(*chosen)};
      for (size_t index = 0; index < deciding_.size(); ++index) {
        const Size spare = deciding_[index] - threshold(points_[*chosen].extents[index]);
        if (spare.least() < 0 && std::ranges::count(plan.conditions, spare) == 0)
          plan.conditions.push_back(spare);
      }
      if (!plan.samples.empty()) plans.push_back(std::move(plan));
    }
    plans.push_back({.samples = samples_of(points_.size())});
    return plans;
  }

 private:
  /// The points lie a factor of two apart, so a variant starts about halfway down to the next.
  static int64_t threshold(int64_t extent) { return extent - extent / 4; }

  static void weigh(Point& point, const Workload& workload, const Target& target,
                    const std::vector<std::optional<Choice>>& candidates) {
    const auto estimate = estimator(workload, target);
    const double own = point.choice ? estimate(*point.choice).value_or(0) : 0;
    for (const std::optional<Choice>& candidate : candidates) {
      const std::optional<double> cycles = candidate && point.choice ? estimate(*candidate) : std::nullopt;
      double loss = kGreatestLoss;
      if (cycles) {
        const double distance = knob_distance(*candidate, *point.choice);
        loss = own > 0 && *cycles > 0 ? std::log(*cycles / own) + kUnseenKnobCost * distance
                                      : kKnobCost * distance;
      }
      point.losses.push_back(std::clamp(loss, 0.0, kGreatestLoss));
    }
  }

  /// The candidate that would run at a point.
  size_t variant_at(const Point& point, const std::set<size_t>& chosen) const {
    const auto applies = [&](size_t candidate) {
      return std::ranges::equal(points_[candidate].extents, point.extents,
                                [](int64_t own, int64_t here) { return here >= threshold(own); });
    };
    const auto found = std::find_if(chosen.rbegin(), chosen.rend(), applies);
    return found == chosen.rend() ? points_.size() : *found;
  }

  bool add_best() {
    std::optional<size_t> best;
    double most = 0;
    for (size_t candidate = 0; candidate < points_.size(); ++candidate) {
      std::set<size_t> tried = chosen_;
      if (!points_[candidate].choice || !tried.insert(candidate).second) continue;
      double total = 0, greatest = 0;
      for (const Point& point : points_) {
        const double gain = point.losses[variant_at(point, chosen_)] - point.losses[variant_at(point, tried)];
        total += gain;
        greatest = std::max(greatest, gain);
      }
      if (greatest < kLeastGain || total <= most) continue;
      best = candidate;
      most = total;
    }
    if (best) chosen_.insert(*best);
    return best.has_value();
  }

  /// The smallest, a middle one and the largest of the points at which it runs.
  std::vector<SizeValues> samples_of(size_t candidate) const {
    std::vector<SizeValues> all;
    for (const Point& point : points_) {
      if (variant_at(point, chosen_) == candidate) all.push_back(point.values);
    }
    return all.size() <= 3 ? all : std::vector{all.front(), all[all.size() / 2], all.back()};
  }

  Sizes deciding_;
  /// From the smallest.
  std::vector<Point> points_;
  std::set<size_t> chosen_;
};

/// Each sample, with a value for just the workload's symbols. Those at which it has nothing to do are left
/// out.
std::vector<SizeValues> samples_for(const Workload& workload, const std::vector<SizeValues>& samples) {
  const std::vector<Symbol> symbols = symbols_of(workload);
  const Size outputs = workload.graph.type(workload.graph.outputs()[0].value).sizes().product();
  std::vector<SizeValues> own;
  for (const SizeValues& sample : samples) {
    SizeValues values;
    for (const Symbol& symbol : symbols)
      values[symbol.name] = sample.contains(symbol.name) ? sample.at(symbol.name) : symbol.least;
    if (!values.empty() && outputs.evaluate(values) > 0 && std::ranges::count(own, values) == 0)
      own.push_back(std::move(values));
  }
  return own;
}

}  // namespace

void VariantChooser::sample(const Graph& graph) {
  const SizeSampler sampler(graph);
  samples_ = sampler.ladder();
  std::ranges::move(sampler.side_ladders(), std::back_inserter(samples_));
  plans_.clear();
}

std::vector<Variant> VariantChooser::choose(const Workload& workload, const Target& target) {
  const std::string key = std::string(to_string(target.library)) +
                          (uses_half(workload.graph, target) ? "/half " : " ") + workload_key(workload);
  const auto [known, is_new] = plans_.try_emplace(key);
  std::vector<Plan>& plans = known->second;
  if (is_new) {
    const std::vector<SizeValues> samples = samples_for(workload, samples_);
    plans = samples.empty() || search_spaces(workload, target).empty()
                ? std::vector<Plan>(1)
                : Survey(workload, target, samples).plans();
    if (plans.back().samples.empty() && !samples.empty()) plans.back().samples = {samples.front()};
    for (Plan& plan : plans)
      plan.selection = select_schedule(made_for(workload, plan.typical), target, choices_);
  }
  const Size last_output = workload.graph.type(workload.graph.outputs()[0].value).sizes().product() - 1;
  std::vector<Variant> variants;
  for (const Plan& plan : plans) {
    Variant& variant =
        variants.emplace_back(Variant{made_for(workload, plan.typical), plan.conditions, plan.selection});
    variant.workload.samples = plan.samples;
    if (last_output.least() < 0) variant.conditions.push_back(last_output);
  }
  return variants;
}

}  // namespace tilewright
