#include "accuracy/hidden_errors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace tilewright {
namespace {

/// An element is far off when its error is this share of its size, or ten times the tolerance if that is
/// more.
constexpr double kFarOff = 1e-2;
/// Many is this many, and in a large tensor this share.
constexpr double kFewestElements = 8, kSmallestShare = 1e-5;
/// By chance, one shake may leave a sensitive element where it was.
constexpr uint64_t kShakes = 2;

/// The median size of the elements that are not zero.
double typical_size(std::vector<double> values) {
  std::erase_if(values, [](double value) { return value == 0 || !std::isfinite(value); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle, {}, [](double value) { return std::abs(value); });
  return std::abs(*middle);
}

}  // namespace

Tensor shaken(const Tensor& input, double share, uint64_t seed) {
  if (!is_float(input.dtype())) return input;
  std::mt19937_64 random(seed);
  std::vector<double> values = input.to_doubles();
  // Flags are exact in every precision.
  const bool are_flags = std::ranges::all_of(
      values, [](double value) { return std::abs(value) <= 1 && value == std::trunc(value); });
  if (are_flags) return input;
  // No two move alike, or values that cancel would still do so.
  for (double& value : values) value *= 1 + share * (std::ldexp(static_cast<double>(random()), -63) - 1);
  return Tensor::from(input.shape(), values).cast(input.dtype());
}

std::string find_hidden_errors(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance,
                               const ShakenReference& reference) {
  if (!is_float(expected.dtype()) || actual.type() != expected.type()) return {};
  const std::vector<double> found = actual.to_doubles(), wanted = expected.to_doubles();
  const double typical = typical_size(wanted), share = std::max(kFarOff, 10 * tolerance.relative);
  const double negligible = std::max<double>(tolerance.absolute, std::numeric_limits<float>::min());
  const auto error = [&](size_t at) { return std::abs(found[at] - wanted[at]); };
  const auto excess = [&](size_t at) { return error(at) / (std::abs(wanted[at]) + typical); };
  std::vector<size_t> far_off;
  for (size_t at = 0; at < wanted.size(); ++at) {
    if (error(at) > negligible && excess(at) > share) far_off.push_back(at);
  }
  const auto are_many = [&] {
    return static_cast<double>(far_off.size()) >=
           std::max(kFewestElements, kSmallestShare * static_cast<double>(wanted.size()));
  };
  for (uint64_t seed = 0; seed < kShakes && are_many(); ++seed) {
    const std::vector<double> moved = reference(tolerance.relative, seed).to_doubles();
    if (moved.size() != wanted.size()) return {};
    std::erase_if(far_off, [&](size_t at) { return !(std::abs(moved[at] - wanted[at]) < error(at)); });
  }
  if (!are_many()) return {};
  const size_t worst = std::ranges::max(far_off, {}, excess);
  return fmt::format(
      "{} elements are far off for their size, though larger values hide it: element {} is {:.7g}, expected "
      "{:.7g}",
      far_off.size(), describe_position(expected.shape(), static_cast<int64_t>(worst)), found[worst],
      wanted[worst]);
}

}  // namespace tilewright
