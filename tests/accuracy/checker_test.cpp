#include "accuracy/checker.hpp"

#include <gmock/gmock.h>

#include "accuracy/inputs.hpp"
#include "ops/interpreter.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/pipeline.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

using testing::Contains;
using testing::HasSubstr;

template <typename Function>
Graph graph_of(const TensorType& input, Function function) {
  GraphBuilder builder;
  builder.output("y", function(builder.input("x", input)));
  return builder.finish();
}

/// At -O0 on the CPU, three kernels: "first", "second" and "third".
class ThreeKernels : public testing::Test {
 protected:
  static Term layers(Term x) {
    for (const char* name : {"first", "second", "third"}) {
      x.builder().set_layer({name, "Softmax"});
      x = softmax(x, name[0] == 's' ? 0 : 1);
    }
    return x;
  }

  CheckReport check() {
    Runner runner = Runner::open(std::nullopt);
    return Checker(graph, seeded_inputs(graph)).check(package, Precision::Fp32, runner);
  }

  Step& step_of(const std::string& layer) {
    return *std::find_if(package.steps.begin(), package.steps.end(), [&](const Step& step) {
      return !step.layers.empty() && step.layers[0].name == layer;
    });
  }

  Graph graph = graph_of({DType::Float32, {16, 16}}, layers);
  Package package = build_package(graph, resolve_targets("cpu", {.opt_level = 0, .threads = 1}));
};

TEST_F(ThreeKernels, PassAsCompiled) {
  const CheckReport report = check();
  EXPECT_TRUE(report.passed());
  EXPECT_GE(report.kernels.size(), 3);
}

TEST_F(ThreeKernels, OnlyTheKernelThatWritesNothingIsBlamed) {
  step_of("second").launches.clear();
  const CheckReport report = check();
  ASSERT_TRUE(report.wrong_kernel);
  EXPECT_THAT(report.wrong_kernel->name, HasSubstr("\"second\""));
  EXPECT_THAT(report.wrong_kernel->problem, HasSubstr("nan"));
  EXPECT_EQ(std::count_if(report.kernels.begin(), report.kernels.end(),
                          [](const KernelReport& kernel) { return !kernel.comparison.passed(); }),
            1);
}

TEST_F(ThreeKernels, AWrongPassIsToldFromAWrongKernel) {
  graph = graph_of({DType::Float32, {16, 16}}, [](Term x) { return layers(x) * 2.0; });
  const CheckReport report = check();
  EXPECT_FALSE(report.passed());
  EXPECT_FALSE(report.wrong_kernel);
  EXPECT_THAT(report.notes, Contains(HasSubstr("a graph pass")));
}

TEST_F(ThreeKernels, BuffersThatWronglySharePoolsAreFound) {
  Buffer& input = package.buffers[step_of("second").inputs[0].buffer];
  Buffer& output = package.buffers[step_of("second").outputs[0].buffer];
  output.pool = input.pool;
  output.pool_offset = input.pool_offset + 64;
  const CheckReport report = check();
  EXPECT_FALSE(report.passed());
  EXPECT_THAT(report.notes, Contains(HasSubstr("share memory")));
}

Term requantize(Term x) {
  const build::Quantization by_quarters{x.builder().scalar(0.25), x.builder().scalar(3, DType::Int8)};
  return quantize(tanh(x), by_quarters);
}

Tolerance model_tolerance(const Graph& graph, Precision precision = Precision::Fp32) {
  const std::vector<Tensor> inputs = {seeded_inputs(graph).at("x")};
  return model_rules(graph, precision, inputs, interpret_in_order(graph, inputs))[0].tolerance;
}

const TensorType kFloats{DType::Float32, {8, 8}};

TEST(Tolerance, IntegersGetStepsOnlyAfterInexactFloats) {
  const Graph exact = graph_of({DType::Int32, {4}}, [](Term x) { return x * x; });
  const Graph truncated = graph_of(kFloats, [](Term x) { return cast(exp(x), DType::UInt8); });
  const Graph quantised = graph_of(kFloats, requantize);
  EXPECT_EQ(kernel_tolerances(exact, Precision::Fp32)[0].absolute, 0);
  EXPECT_EQ(model_tolerance(truncated).absolute, 1);
  EXPECT_EQ(kernel_tolerances(quantised, Precision::Fp32)[0].absolute, 1);
  EXPECT_EQ(model_tolerance(quantised).absolute, 8);
}

TEST(Tolerance, FixedPointIsExactPerKernelAndGetsStepsPerModel) {
  const Graph graph = graph_of({DType::Int16, {4, 4}}, [](Term x) {
    return cast(binary(ops::BinaryKind::ShiftRight, matmul(x, x), 3.0), DType::Int8);
  });
  EXPECT_EQ(kernel_tolerances(graph, Precision::Fp32)[0].absolute, 0);
  EXPECT_EQ(model_tolerance(graph).absolute, 8);
}

TEST(Tolerance, ARankingInHalfIsAChoiceAndALeakyReluIsNot) {
  const auto hangs_on_a_choice = [](const Graph& graph, Precision precision) {
    const std::vector<Tensor> inputs = {seeded_inputs(graph).at("x")};
    return model_rules(graph, precision, inputs, interpret_in_order(graph, inputs))[0].hangs_on_a_choice;
  };
  const Graph ranking = graph_of(kFloats, [](Term x) { return x.builder().add(ops::ArgReduce{}, {exp(x)}); });
  EXPECT_TRUE(hangs_on_a_choice(ranking, Precision::Fp16));
  EXPECT_FALSE(hangs_on_a_choice(ranking, Precision::Fp32));
  EXPECT_FALSE(
      hangs_on_a_choice(graph_of(kFloats, [](Term x) { return leaky_relu(x, 0.1); }), Precision::Fp16));
}

TEST(Tolerance, DequantisedStepsAreScaled) {
  const Graph graph = graph_of(kFloats, [](Term x) { return cast(requantize(x), DType::Float32) * 0.25; });
  EXPECT_NEAR(model_tolerance(graph).absolute, 8 * 0.25, 0.01);
  EXPECT_EQ(model_tolerance(graph).relative, 1e-4);
}

TEST(Tolerance, OnlyKernelsWithNoLongSumAreJudgedByElement) {
  EXPECT_GT(kernel_tolerances(graph_of(kFloats, build::exp), Precision::Fp32)[0].per_element, 0);
  const Graph product = graph_of(kFloats, [](Term x) { return matmul(x, x); });
  EXPECT_EQ(kernel_tolerances(product, Precision::Fp32)[0].per_element, 0);
  EXPECT_EQ(kernel_tolerances(product, Precision::Fp16)[0].relative, 2e-2);
}

TEST(Tolerance, AModelInHalfIsJudgedByWhatRoundingCostsIt) {
  const Graph benign = graph_of(kFloats, build::exp);
  const Graph cancelling = graph_of(kFloats, [](Term x) { return abs(x + 100.0) - 100.0; });
  const Graph overflowing = graph_of(kFloats, [](Term x) { return abs(x * 1e9); });
  EXPECT_LT(model_tolerance(benign, Precision::Fp16).relative, 1e-2);
  EXPECT_GT(model_tolerance(cancelling, Precision::Fp16).relative, 5e-2);
  EXPECT_LT(model_tolerance(overflowing, Precision::Fp16).relative, 1e-2);
}

TEST(SeededInputs, IndicesStayWithinTheirAxisAndRepeat) {
  const Graph graph = graph_of({DType::Int64, {200}}, [](Term x) {
    return gather(x.builder().constant(Tensor({DType::Float32, {50, 3}})), reshape(x, {10, 20}), 1);
  });
  const std::vector<int64_t> indices = seeded_inputs(graph, 5).at("x").to_integers();
  EXPECT_EQ(std::set(indices.begin(), indices.end()), (std::set<int64_t>{0, 1, 2}));
  EXPECT_EQ(seeded_inputs(graph, 5).at("x").to_integers(), indices);
  EXPECT_NE(seeded_inputs(graph, 6).at("x").to_integers(), indices);
}

}  // namespace
}  // namespace tilewright
