// The CPU's own approximations, value by value against the reference.
#include <gtest/gtest.h>

#include <cmath>

#include "ops/interpreter.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/compare.hpp"
#include "runtime/session.hpp"

namespace tilewright::testing {
namespace {

using ops::UnaryKind;

/// Both signs of magnitudes from 1e-6 to `largest`, evenly spread over their logarithms.
double worst_relative_error(UnaryKind kind, double largest) {
  constexpr int kPoints = 20000;
  std::vector<float> points(kPoints);
  for (int index = 0; index < kPoints; ++index)
    points[index] =
        static_cast<float>((index % 2 == 0 ? 1e-6 : -1e-6) * std::pow(largest / 1e-6, 1.0 * index / kPoints));
  const TensorMap inputs = {{"x", Tensor::from({kPoints}, points)}};
  GraphBuilder builder;
  builder.output("y", build::unary(kind, builder.input("x", inputs.at("x").type())));
  const Graph graph = builder.finish();
  const std::vector<double> expected = interpret(graph, inputs).at("y").to_doubles();
  const std::vector<double> actual = Session(compile_for(graph, "cpu")).run(inputs).at("y").to_doubles();
  double worst = 0;
  for (int index = 0; index < kPoints; ++index) {
    const double error = std::abs(actual[index] / expected[index] - 1);
    if (!(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
  }
  return worst;
}

TEST(VectorMath, KeepsItsRelativeErrorSmall) {
  EXPECT_LT(worst_relative_error(UnaryKind::Exp, 86), 1e-6);
  EXPECT_LT(worst_relative_error(UnaryKind::Tanh, 1e6), 1e-6);
  EXPECT_LT(worst_relative_error(UnaryKind::Erf, 1e6), 1e-6);
  EXPECT_LT(worst_relative_error(UnaryKind::Sigmoid, 8), 1e-6);
  // The far tail pays for the rounding of x / ln 2.
  EXPECT_LT(worst_relative_error(UnaryKind::Sigmoid, 86), 1e-5);
}

TEST(VectorMath, ErfReachesItsLimits) {
  const Tensor x = Tensor::from<float>({4}, {-1e30, -4.25, 5, INFINITY});
  GraphBuilder builder;
  builder.output("y", build::unary(UnaryKind::Erf, builder.input("x", x.type())));
  EXPECT_EQ(Session(compile_for(builder.finish(), "cpu")).run({{"x", x}}).at("y").to_doubles(),
            (std::vector<double>{-1, -1, 1, 1}));
}

}  // namespace
}  // namespace tilewright::testing
