#include "core/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.hpp"

namespace tilewright {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The largest of a measure over the elements.
struct Worst {
  double amount = 0;
  int64_t position = 0;

  void offer(double candidate, int64_t at) {
    if (candidate > amount) *this = {candidate, at};
  }
};

template <typename T>
Comparison compare_floats(std::span<const T> actual, std::span<const T> expected, const Shape& shape,
                          const Tolerance& tolerance) {
  // Devices may flush denormals.
  const double negligible = std::max<double>(tolerance.absolute, std::numeric_limits<T>::min());
  const auto element = [&](int64_t position) {
    return fmt::format("element {} is {:.7g}, expected {:.7g}", describe_position(shape, position),
                       actual[position], expected[position]);
  };
  Worst difference, per_element;
  double largest = 0;
  for (int64_t position = 0; position < std::ssize(actual); ++position) {
    const double found = actual[position], wanted = expected[position];
    if (!std::isfinite(found) || !std::isfinite(wanted)) {
      if (found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
      return {kInfinity, element(position)};
    }
    const double distance = std::abs(found - wanted);
    largest = std::max(largest, std::abs(wanted));
    difference.offer(distance, position);
    if (distance > negligible) per_element.offer(distance / (1 + std::abs(wanted)), position);
  }
  const bool differs = difference.amount > negligible;
  Comparison comparison{largest > 0 ? difference.amount / largest : differs ? kInfinity : 0};
  if (differs && comparison.error > tolerance.relative) {
    comparison.problem = fmt::format("the error is {:.2g}, above {:.2g}: {}", comparison.error,
                                     tolerance.relative, element(difference.position));
  } else if (tolerance.per_element > 0 && per_element.amount > tolerance.per_element) {
    comparison.problem = element(per_element.position);
  }
  return comparison;
}

/// Bools go by their bytes, which poison leaves at neither 0 nor 1.
Tensor widened(const Tensor& tensor) {
  if (tensor.dtype() != DType::Bool) return tensor.cast(DType::Int64);
  Tensor bytes({DType::UInt8, tensor.shape()});
  std::copy(tensor.bytes().begin(), tensor.bytes().end(), bytes.bytes().begin());
  return bytes.cast(DType::Int64);
}

// Not through doubles, which cannot tell large 64-bit integers apart.
Comparison compare_integers(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const Tensor wide_actual = widened(actual), wide_expected = widened(expected);
  const auto found = wide_actual.values<int64_t>(), wanted = wide_expected.values<int64_t>();
  Worst difference;
  double largest = 1;
  for (int64_t position = 0; position < std::ssize(found); ++position) {
    const auto [low, high] = std::minmax(found[position], wanted[position]);
    difference.offer(static_cast<double>(static_cast<uint64_t>(high) - static_cast<uint64_t>(low)), position);
    largest = std::max(largest, std::abs(static_cast<double>(wanted[position])));
  }
  Comparison comparison{difference.amount / largest};
  if (difference.amount > tolerance.absolute) {
    comparison.problem =
        fmt::format("element {} is {}, expected {}", describe_position(actual.shape(), difference.position),
                    found[difference.position], wanted[difference.position]);
  }
  return comparison;
}

}  // namespace

Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.type() != expected.type())
    return {kInfinity,
            fmt::format("it is {}, expected {}", to_string(actual.type()), to_string(expected.type()))};
  if (!is_float(actual.dtype())) return compare_integers(actual, expected, tolerance);
  if (actual.dtype() == DType::Float64)
    return compare_floats(actual.values<double>(), expected.values<double>(), actual.shape(), tolerance);
  const Tensor found = actual.cast(DType::Float32), wanted = expected.cast(DType::Float32);
  return compare_floats(found.values<float>(), wanted.values<float>(), actual.shape(), tolerance);
}

std::string describe_position(const Shape& shape, int64_t position) {
  std::string text;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    text = fmt::format("{}{}{}", axis > 0 ? ", " : "", position % shape[axis], text);
  return '[' + text + ']';
}

double finite_share(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) || tensor.size() == 0) return 1;
  const std::vector<double> values = tensor.to_doubles();
  const auto finite = std::ranges::count_if(values, [](double value) { return std::isfinite(value); });
  return static_cast<double>(finite) / static_cast<double>(values.size());
}

bool is_finite(const Tensor& tensor) { return finite_share(tensor) == 1; }

}  // namespace tilewright
