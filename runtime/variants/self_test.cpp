#include "runtime/variants/self_test.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace tilewright {
namespace {

std::vector<double> sorted_values(const Tensor& tensor) {
  std::vector<double> values = tensor.to_doubles();
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  std::ranges::sort(values);
  return values;
}

/// Whether over half of the longer one's values have a partner in the other, wherever that lies.
bool mostly_agree(const Tensor& found, const SelfTest::Output& output) {
  const std::vector<double> ours = sorted_values(found), theirs = sorted_values(output.expected);
  if (theirs.empty()) return false;
  const double largest = std::max(-theirs.front(), theirs.back());
  const double allowed =
      std::max(output.tolerance.absolute, is_float(found.dtype()) ? output.tolerance.relative * largest : 0);
  size_t pairs = 0;
  for (size_t own = 0, other = 0; own < ours.size() && other < theirs.size();) {
    const double difference = ours[own] - theirs[other];
    own += difference <= allowed ? 1 : 0;
    other += difference >= -allowed ? 1 : 0;
    pairs += std::abs(difference) <= allowed ? 1 : 0;
  }
  return 2 * pairs > std::max(ours.size(), theirs.size());
}

}  // namespace

void run_self_test(const SelfTest& test, const std::function<TensorMap(const SelfTest&)>& run) {
  TensorMap outputs;
  try {
    outputs = run(test);
  } catch (const InputError& error) {
    // The reference took these inputs, so a wrong kernel has pushed an index or a size out of range.
    throw DeviceError("its self-test failed: {}", error.what());
  }
  for (const auto& [name, output] : test.outputs) {
    const Tensor& found = outputs[name];
    const Comparison comparison = compare(found, output.expected, output.tolerance);
    if (!comparison.passed() && !(output.hangs_on_a_choice && mostly_agree(found, output)))
      throw DeviceError("its self-test gave a wrong output \"{}\": {}", name, comparison.problem);
  }
}

}  // namespace tilewright
