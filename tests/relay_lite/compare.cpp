#include "relay_lite/compare.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "runtime/session.hpp"

namespace tilewright::testing {
namespace {

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  if (!is_float(expected.dtype())) {
    EXPECT_EQ(actual.to_integers(), expected.to_integers());
    return;
  }
  const std::vector<double> got = actual.to_doubles();
  const std::vector<double> wanted = expected.to_doubles();
  double largest = 0;
  for (const double value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t index = 0; index < wanted.size(); ++index) {
    const bool same = got[index] == wanted[index] || (std::isnan(got[index]) && std::isnan(wanted[index]));
    ASSERT_TRUE(same || std::abs(got[index] - wanted[index]) <= tolerance * largest)
        << "element " << index << " is " << got[index] << ", not " << wanted[index];
  }
}

}  // namespace

bool is_full_run() { return std::getenv("TILEWRIGHT_FULL") != nullptr; }

Package compile_for(const Graph& graph, const std::string& target, const TargetOptions& options) {
  return build_package(graph, resolve_targets(target, options));
}

void expect_outputs(const Package& package, const TensorMap& inputs, const TensorMap& expected,
                    double tolerance) {
  for (const bool guarded : {false, true}) {
    SessionOptions options{.guarded = guarded};
    if (package.device && package.device->simulated) options.simulate = package.device;
    Session session(package, options);
    const TensorMap outputs = session.run(inputs);
    for (const auto& [name, tensor] : expected) {
      SCOPED_TRACE(name + (guarded ? ", guarded" : ""));
      expect_close(outputs.at(name), tensor, tolerance);
    }
    for (size_t step = 0; guarded && step < package.steps.size(); ++step) {
      EXPECT_TRUE(session.overrun_buffers(step).empty()) << "step " << step << " writes out of bounds";
    }
  }
}

}  // namespace tilewright::testing
