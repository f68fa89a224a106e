// Wall-clock time.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace tilewright {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The sample that `fraction` of the others lie below; 0 if there are none.
inline double quantile(std::vector<double> samples, double fraction) {
  if (samples.empty()) return 0;
  const auto count = static_cast<double>(samples.size());
  const auto chosen = samples.begin() + static_cast<std::ptrdiff_t>(std::min(fraction * count, count - 1));
  std::nth_element(samples.begin(), chosen, samples.end());
  return *chosen;
}

inline double median(std::vector<double> samples) { return quantile(std::move(samples), 0.5); }

}  // namespace tilewright
