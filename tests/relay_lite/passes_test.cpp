// What the passes and the placement make of a graph. That the results are right is operators_test's part.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "ops/interpreter.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/compare.hpp"
#include "relay_lite/operator_cases.hpp"
#include "relay_lite/passes/passes.hpp"

namespace tilewright::testing {
namespace {

using namespace build;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Passes : public ::testing::Test {
 protected:
  Term input(const Shape& shape, DType dtype = DType::Float32) { return builder_.input("x", {dtype, shape}); }
  Term weights(const Shape& shape) { return builder_.constant(seeded({DType::Float32, shape}, 0.5, 1)); }
  Term pointwise(Term x, int64_t channels) {
    return conv(x, weights({channels, x.extent(1), 1, 1}), weights({channels}));
  }

  /// OpenCL source needs no device, and is quick to generate.
  Package compiled(Term output, int opt_level = 3, const std::string& target = "opencl",
                   DeviceProfile device = {}) {
    if (builder_.finish().outputs().empty()) builder_.output("y", output);
    return compile_for(builder_.finish(), target, {.opt_level = opt_level, .profile = std::move(device)});
  }

  static std::vector<std::string> kernels(const Package& package) {
    std::vector<std::string> names;
    for (const Step& step : package.steps) {
      std::string name = step.kind == StepKind::Transfer ? "transfer" : "";
      for (const Node& node : step.graph.nodes()) name += (name.empty() ? "" : "+") + op_name(node.op);
      names.push_back(name);
    }
    return names;
  }

 private:
  GraphBuilder builder_;
};

TEST(LowerQuantization, SpellsOutWhatTheReferenceComputes) {
  GraphBuilder builder;
  const Quantization how{builder.scalar(0.3), builder.scalar(100, DType::UInt8)};
  const Term x = dequantize(quantize(builder.input("x", {DType::Float32, {5, 8}}), how), how);
  const Term weights = dequantize(builder.constant(seeded({DType::Int8, {8, 3}}, -3, 3)),
                                  {builder.scalar(0.1), builder.scalar(0, DType::Int8)});
  builder.output("y", dequantize(quantize(matmul(x, weights), how), how));
  const auto names = [](const Graph& graph) {
    std::string text;
    for (const Node& node : graph.nodes()) text += op_name(node.op) + " ";
    return text;
  };
  const Graph graph = builder.finish(), lowered = passes::lower_quantization(graph);
  EXPECT_EQ(names(graph), "Quantize Cast Sub MatMul Requantize Dequantize ");
  EXPECT_EQ(names(lowered), "Div Round Add Cast Cast Sub MatMul Cast Mul Round Add Cast Cast Sub Mul ");
  const TensorMap inputs = {{"x", seeded({DType::Float32, {5, 8}}, -50, 50)}};
  EXPECT_EQ(interpret(lowered, inputs).at("y").to_doubles(), interpret(graph, inputs).at("y").to_doubles());
}

TEST_F(Passes, BatchNormAndActivationJoinTheConvolutionFromO1) {
  const Term y = relu(
      batch_norm(pointwise(input({1, 4, 5, 5}), 8), weights({8}), weights({8}), weights({8}), weights({8})));
  EXPECT_GE(compiled(y, 0).steps.size(), 5);
  EXPECT_THAT(kernels(compiled(y, 1)), ElementsAre("Conv+Add+Max"));
}

TEST_F(Passes, DepthwiseJoinsTheProjectionAtO3) {
  const Term y = pointwise(relu(conv(input({1, 16, 9, 9}), weights({16, 1, 3, 3}), {}, {.groups = 16})), 8);
  EXPECT_THAT(kernels(compiled(y, 2)), ElementsAre("Conv+Max", "Conv+Add"));
  EXPECT_THAT(kernels(compiled(y, 3)), ElementsAre("Conv+Max+Conv+Add"));
}

TEST_F(Passes, ThreeColumnsAreNotLoadedAsAnAlignedVector) {
  const Term x = input({40, 3});
  const Package package = compiled(matmul(transpose(x, {1, 0}), x), 3, "mali");
  ASSERT_EQ(package.programs.size(), 2);
  for (const Program& program : package.programs)
    EXPECT_THAT(program.source, ::testing::Not(HasSubstr("float3")));
}

TEST_F(Passes, OnlyLargeMaxPoolsAreSeparated) {
  const Term y = max_pool(max_pool(input({1, 4, 20, 20}), {5, 5}), {9, 9});
  EXPECT_EQ(compiled(y, 1).steps.size(), 2);
  EXPECT_EQ(compiled(y, 2).steps.size(), 3);
}

TEST_F(Passes, ADivisorIsInvertedBeforeAnApproximatedFunctionAlone) {
  const Term x = input({4, 5});
  Term y = unary(ops::UnaryKind::Erf, x / 3);
  y = y + x / 5;
  y = y + unary(ops::UnaryKind::Floor, tanh(x / 7));
  y = y + sigmoid(x / 1e-39);
  EXPECT_THAT(kernels(compiled(y)), ElementsAre("Mul+Erf+Div+Add+Div+Tanh+Floor+Add+Div+Sigmoid+Add"));
}

TEST_F(Passes, AGreatEnlargementDoesItsInnerAxisFirstAndApart) {
  const Term twice = resize(pointwise(input({1, 4, 3, 5}), 6), {{2, 6}, {3, 10}});
  const Package package = compiled(resize(relu(pointwise(twice, 6)), {{2, 24}, {3, 40}}));
  ASSERT_THAT(kernels(package),
              ElementsAre("Conv+Add", "Resample+Resample", "Conv+Add+Max", "Resample", "Resample"));
  EXPECT_THAT(package.steps[3].outputs[0].layout.strides, ElementsAre(1440, 240, 40, 1));
}

TEST_F(Passes, BranchesKeepTheirOwnBiasAndTheLaterTakesTheResidual) {
  const Term x = input({1, 4, 5, 5});
  EXPECT_THAT(kernels(compiled(relu(pointwise(x, 8) + pointwise(x, 8)))),
              ElementsAre("Conv+Add", "Conv+Add+Add+Max"));
}

TEST_F(Passes, ZeroPaddingFoldsIntoConvolutionButNotIntoMaxPool) {
  const auto padded = [](Term x) { return pad(x, {0, 0, 1, 1}, {0, 0, 1, 1}); };
  const Term y = max_pool(padded(pointwise(padded(input({1, 4, 5, 5})), 8)), {3, 3});
  EXPECT_THAT(kernels(compiled(y)), ElementsAre("Conv+Add", "Pad", "MaxPool"));
}

TEST_F(Passes, ConcatAndViewsCostNoKernelAndChannelsGoInnermost) {
  const Term x = input({1, 4, 5, 5});
  const Package package =
      compiled(pointwise(slice(concat({pointwise(x, 3), pointwise(x, 5)}, 1), 1, 1, 7), 2));
  ASSERT_THAT(kernels(package), ElementsAre("Conv+Add", "Conv+Add", "Conv+Add"));
  EXPECT_EQ(package.steps[0].outputs[0].buffer, package.steps[1].outputs[0].buffer);
  EXPECT_THAT(package.steps[2].inputs[0].layout.strides, ElementsAre(200, 1, 40, 8));
}

TEST_F(Passes, AChainSharesTwoPoolsAndEqualKernelsShareAProgram) {
  Term x = input({1, 8, 5, 5});
  for (int layer = 0; layer < 9; ++layer) x = relu(pointwise(x, 8));
  const Package package = compiled(x);
  std::set<int> pools;
  for (size_t step = 0; step + 1 < package.steps.size(); ++step)
    pools.insert(package.buffers[package.steps[step].outputs[0].buffer].pool);
  EXPECT_EQ(pools.size(), 2);
  // The first and the last meet the model's own layout.
  EXPECT_EQ(package.programs.size(), 3);
}

TEST_F(Passes, SourceIsTheSameEachTime) {
  const Term y = softmax(conv(input({1, 16, 9, 9}), weights({16, 16, 3, 3}), {}, {.pads = {1, 1, 1, 1}}));
  const Package first = compiled(y);
  const Package second = compiled(y);
  ASSERT_EQ(first.programs.size(), second.programs.size());
  for (size_t index = 0; index < first.programs.size(); ++index)
    EXPECT_EQ(first.programs[index].source, second.programs[index].source);
}

TEST_F(Passes, ANodeRunsOnTheFirstTargetThatCanTakeIt) {
  const Term y = sum(cast(transpose(softmax(input({4, 6})), {1, 0}), DType::Float64), {1});
  const Package listed = compiled(y, 3, "opencl,cpu");
  EXPECT_THAT(kernels(listed), ElementsAre("Softmax", "transfer", "Cast+ReduceSum"));
  EXPECT_EQ(listed.steps[0].target, "opencl");
  EXPECT_EQ(listed.steps[2].target, "cpu");
  EXPECT_THAT(listed.steps[2].reason, HasSubstr("not on opencl: the device lacks cl_khr_fp64"));
  EXPECT_EQ(compiled(y).steps.back().target, "reference");
}

TEST_F(Passes, AConcatOfThinPartsStaysChannelsFirst) {
  const Term x = input({1, 3, 4, 4});
  const Package package = compiled(pointwise(concat({x, x}, 1), 8));
  EXPECT_THAT(package.steps.back().inputs[0].layout.strides, ElementsAre(96, 16, 4, 1));
}

TEST_F(Passes, AdrenoFallsBackToABufferForATensorThatPassesTheImageLimit) {
  const Term y = pointwise(pointwise(pointwise(input({1, 4, 2, 40}), 4), 8), 4);
  const Package package = compiled(y, 3, "adreno", {.image2d_max_width = 64, .image2d_max_height = 64});
  EXPECT_EQ(package.steps[0].outputs[0].layout.image_width, 40);
  EXPECT_EQ(package.steps[1].outputs[0].layout.image_width, 0);
  EXPECT_THAT(package.steps[1].reason, HasSubstr("80x2 texels would pass the device's 64x64"));
}

TEST_F(Passes, AdrenoMovesWholeTexelsWhereTwoImagesShareARow) {
  const Term x = pointwise(input({2, 4, 56, 12}), 12);
  const Term y = pointwise(max_pool(x, {3, 3}, {.pads = {1, 1, 1, 1}}) * x, 4);
  const Package package = compiled(y, 3, "adreno", {.image2d_max_width = 256, .image2d_max_height = 256});
  const std::string& source = package.programs[package.steps[1].launches[0].program].source;
  EXPECT_THAT(source, HasSubstr("write_imagef"));
  EXPECT_THAT(source, ::testing::Not(HasSubstr("float_lane")));
}

TEST_F(Passes, AdrenoKeepsOddChannelsAndConcatsInImages) {
  const Term x = pointwise(input({1, 4, 5, 6}), 7);
  const Term y = pointwise(concat({pointwise(x, 8), pointwise(x, 5)}, 1), 4);
  const Package package = compiled(y, 3, "adreno", {.image2d_max_width = 64, .image2d_max_height = 64});
  ASSERT_EQ(package.steps.size(), 4);
  EXPECT_EQ(package.steps[0].outputs[0].layout.image_width, 6 * 2);
  EXPECT_EQ(package.steps[1].outputs[0].buffer, package.steps[2].outputs[0].buffer);
  EXPECT_EQ(package.steps[3].inputs[0].layout.image_width, 6 * 4);
}

TEST_F(Passes, AdrenoWithoutImagesLeavesTheKernelToGenericOpenCl) {
  const Package package = compiled(pointwise(input({1, 4, 5, 5}), 8), 3, "adreno");
  EXPECT_EQ(package.steps[0].target, "opencl");
  EXPECT_THAT(package.steps[0].reason, HasSubstr("the device has no images"));
}

}  // namespace
}  // namespace tilewright::testing
