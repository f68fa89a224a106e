#include "relay_lite/builder.hpp"

#include <gmock/gmock.h>

#include "core/error.hpp"
#include "ops/interpreter.hpp"

namespace tilewright::build {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor floats(Shape shape, const std::vector<float>& values) {
  return Tensor::from(std::move(shape), values);
}

std::vector<std::string> node_names(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) names.push_back(op_name(node.op));
  return names;
}

TEST(Builder, BuildsALayerFromPrimitives) {
  GraphBuilder builder;
  const Term x = builder.input("x", {DType::Float32, {1, 1, 3}});
  builder.output(
      "y", relu(conv(x, builder.constant(floats({1, 1, 2}, {1, -1})), builder.constant(floats({1}, {1})))));
  const Graph graph = builder.finish();
  EXPECT_THAT(node_names(graph), ElementsAre("Conv", "Add", "Max"));
  EXPECT_THAT(interpret(graph, {{"x", floats({1, 1, 3}, {1, 5, 2})}}).at("y").to_doubles(),
              ElementsAre(0, 4));
}

TEST(Builder, FoldsShapeArithmeticAndDropsWhatIsDead) {
  GraphBuilder builder;
  const Term x = builder.input("x", {DType::Float32, {2, 6}});
  exp(x);
  builder.output("y", reshape_as(x, stack({extent_of(x, 0) * 2, extent_of(x, 1) / 2}, 0)));
  const Graph graph = builder.finish();
  EXPECT_THAT(node_names(graph), ElementsAre("Reshape"));
  EXPECT_EQ(graph.values().size(), 2);
  EXPECT_THAT(graph.values().back().type.shape, ElementsAre(4, 3));
}

TEST(Builder, KnowsTheFixedExtentsOfADynamicShape) {
  GraphBuilder builder;
  const Term found = builder.add(ops::NonZero{}, {builder.input("x", {DType::Float32, {2, 6}})});
  EXPECT_THAT(extent_of(found, 0).constant()->to_integers(), ElementsAre(2));
  EXPECT_FALSE(extent_of(found, 1).constant());
  EXPECT_THAT(unsqueeze(found, {1}).shape(), ElementsAre(2, 1, kDynamic));
}

TEST(Builder, KeepsChannelsLastStretchesChannelsFirst) {
  GraphBuilder builder;
  const Term weights = builder.constant(Tensor({DType::Float32, {2, 2, 1, 1}}));
  const auto layer = [&](Term x) { return move_axis(conv(move_axis(x, -1, 1), weights), 1, -1); };
  const Term first = layer(builder.input("x", {DType::Float32, {1, 3, 3, 2}}));
  builder.output("y", layer(concat({first * builder.constant(floats({2}, {1, 2})), first}, 1)));
  EXPECT_THAT(node_names(builder.finish()),
              ElementsAre("Transpose", "Conv", "Mul", "Concat", "Conv", "Transpose"));
}

TEST(Builder, MultipliesDequantisedOperandsAsIntegers) {
  GraphBuilder builder;
  const Term x = dequantize(builder.input("x", {DType::UInt8, {1, 2}}),
                            {builder.scalar(0.5), builder.scalar(128, DType::UInt8)});
  const Term weights =
      dequantize(builder.constant(Tensor::from<int8_t>({2, 2}, {1, 2, 3, 4})),
                 {builder.constant(floats({2, 1}, {1, 10})), builder.scalar(0, DType::Int8)});
  builder.output("y", matmul(x, transpose(weights, {1, 0})));
  const Graph graph = builder.finish();
  EXPECT_THAT(node_names(graph), ElementsAre("Cast", "Sub", "MatMul", "Dequantize"));
  EXPECT_THAT(interpret(graph, {{"x", Tensor::from<uint8_t>({1, 2}, {130, 124})}}).at("y").to_doubles(),
              ElementsAre(-3, -50));
}

TEST(Builder, FixesOnlyTheInputsThatDecideAShape) {
  GraphBuilder builder;
  const Tensor data = floats({4}, {1, 2, 3, 4});
  const Tensor extents = Tensor::from<int64_t>({2}, {2, 2});
  builder.output("y", reshape_as(builder.input("x", data.type(), data),
                                 builder.input("shape", extents.type(), extents)));
  const Graph graph = builder.finish();
  EXPECT_THAT(interpret(graph, {{"x", floats({4}, {5, 6, 7, 8})}, {"shape", extents}}).at("y").shape(),
              ElementsAre(2, 2));
  const TensorMap other = {{"x", data}, {"shape", Tensor::from<int64_t>({2}, {4, 1})}};
  EXPECT_THAT([&] { interpret(graph, other); },
              ThrowsMessage<InputError>(HasSubstr("\"shape\" decides a shape")));
}

TEST(Builder, DoesNotUnfoldAHugeConstant) {
  GraphBuilder builder;
  EXPECT_FALSE(broadcast(builder.scalar(1), {1 << 15, 1 << 15}).constant());
}

}  // namespace
}  // namespace tilewright::build
