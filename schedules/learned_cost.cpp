#include "schedules/learned_cost.hpp"

#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <unordered_map>

#include "core/error.hpp"
#include "runtime/json.hpp"

namespace tilewright::schedules {
namespace {

constexpr std::string_view kNetworks =
#include "learned_costs.inc"
    ;

/// Of the points drawn at random, the best few are starts too.
constexpr int kDraws = 200, kDrawnStarts = 2;

class Descent {
 public:
  Descent(std::span<const int> sizes, const std::function<std::optional<double>(const Digits&)>& cost)
      : sizes_(sizes), cost_(cost) {}

  double cost_of(const Digits& point) {
    int64_t key = 0;
    for (size_t knob = 0; knob < point.size(); ++knob) {
      if (point[knob] < 0 || point[knob] >= sizes_[knob]) return kRefused;
      key = key * sizes_[knob] + point[knob];
    }
    const auto [known, is_new] = known_.try_emplace(key);
    if (is_new) known->second = cost_(point).value_or(kRefused);
    return known->second;
  }

  /// A move sets one knob freely, or trades a step of one for a step of another, which keeps a tile's or a
  /// group's size.
  Digits from(Digits point) {
    const auto take_if_better = [&](const Digits& other) {
      if (cost_of(other) < cost_of(point)) point = other;
    };
    for (Digits before; before != point;) {
      before = point;
      for (size_t knob = 0; knob < point.size(); ++knob) {
        for (Digits other = point; (other[knob] = (other[knob] + 1) % sizes_[knob]) != before[knob];)
          take_if_better(other);
      }
      for (size_t up = 0; before == point && up < point.size(); ++up) {
        for (size_t down = 0; down < point.size(); ++down) {
          Digits other = point;
          ++other[up];
          --other[down];
          take_if_better(other);
        }
      }
    }
    return point;
  }

 private:
  static constexpr double kRefused = std::numeric_limits<double>::infinity();
  std::span<const int> sizes_;
  const std::function<std::optional<double>(const Digits&)>& cost_;
  std::unordered_map<int64_t, double> known_;
};

}  // namespace

const LearnedCost* LearnedCost::of(std::string_view name, const Target& target) {
  if (!target.has_ptx() || target.device.compute_capability < 8) return nullptr;
  static const auto kByName = [] {
    std::map<std::string, LearnedCost, std::less<>> networks;
    const Json all = Json::parse(kNetworks);
    for (const auto& [key, layers] : all.items()) {
      for (const Json& layer : layers)
        networks[key].layers_.push_back({layer.at("weights"), layer.at("biases")});
    }
    return networks;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? nullptr : &found->second;
}

double LearnedCost::cycles(const Traits& traits) const {
  std::vector<float> values(traits.size());
  std::ranges::transform(traits, values.begin(),
                         [](double trait) { return std::log2(static_cast<float>(trait) + 0.125F); });
  for (const Layer& layer : layers_) {
    std::vector<float> sums = layer.biases;
    if (layer.weights.size() != values.size() * sums.size())
      throw InternalError("a cost model was trained on other traits");
    for (size_t input = 0; input < values.size(); ++input) {
      const float value = values[input];
      if (&layer != layers_.data() && value <= 0) continue;
      const float* __restrict row = &layer.weights[input * sums.size()];
      float* __restrict sum = sums.data();
      for (size_t output = 0, count = sums.size(); output < count; ++output)
        sum[output] += value * row[output];
    }
    values = std::move(sums);
  }
  return traits[0] * std::exp2(values[0]);
}

Digits descend(std::span<const int> sizes, const Digits& start,
               const std::function<std::optional<double>(const Digits&)>& cost) {
  Descent descent(sizes, cost);
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same model must give the same package.
  std::minstd_rand random;
  std::multimap<double, Digits> drawn;
  for (int draw = 0; draw < kDraws; ++draw) {
    Digits point(sizes.size());
    std::ranges::transform(sizes, point.begin(), [&](int size) { return static_cast<int>(random() % size); });
    drawn.emplace(descent.cost_of(point), point);
  }
  Digits best = descent.from(start);
  auto next = drawn.begin();
  for (int turn = 0; turn < kDrawnStarts; ++turn, ++next) {
    if (Digits found = descent.from(next->second); descent.cost_of(found) < descent.cost_of(best))
      best = std::move(found);
  }
  return best;
}

}  // namespace tilewright::schedules
