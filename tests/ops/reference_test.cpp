#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "ops/graph_json.hpp"
#include "ops/interpreter.hpp"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor floats(Shape shape, const std::vector<float>& values) {
  return Tensor::from(std::move(shape), values);
}
Tensor longs(Shape shape, const std::vector<int64_t>& values) {
  return Tensor::from(std::move(shape), values);
}
Tensor run(const Op& op, const std::vector<Tensor>& inputs) { return evaluate(op, inputs)[0]; }

TEST(Reference, IntegerArithmeticIsExactAndNeverTraps) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const Tensor a = longs({4}, {-7, 7, kLowest, (int64_t{1} << 60) + 1});
  const Tensor b = longs({4}, {2, 0, -1, 1});
  EXPECT_THAT(run(ops::Binary{ops::BinaryKind::Div}, {a, b}).to_integers(),
              ElementsAre(-3, 0, kLowest, (int64_t{1} << 60) + 1));
  EXPECT_THAT(run(ops::Binary{ops::BinaryKind::Mod}, {a, b}).to_integers(), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(run(ops::Binary{ops::BinaryKind::Fmod}, {a, b}).to_integers(), ElementsAre(-1, 0, 0, 0));
}

TEST(Reference, ConvolutionsPadStrideAndCrop) {
  const Tensor input = floats({1, 1, 4}, {1, 2, 3, 4});
  const Tensor weights = floats({1, 1, 2}, {10, 1});
  EXPECT_THAT(run(ops::Conv{{{2}, {1}, {1}, {1}}}, {input, weights}).to_doubles(), ElementsAre(1, 23, 40));
  EXPECT_THAT(run(ops::ConvTranspose{{{2}, {1}, {1}, {-1}}}, {input, weights}).to_doubles(),
              ElementsAre(1, 20, 2, 30, 3, 40, 4, 0));
}

TEST(Reference, MatMulBroadcastsEachBatchAxis) {
  const Tensor product =
      run(ops::MatMul{}, {floats({2, 1, 1, 1}, {1, 2}), floats({1, 3, 1, 1}, {1, 10, 100})});
  EXPECT_THAT(product.to_doubles(), ElementsAre(1, 10, 100, 2, 20, 200));
}

TEST(Reference, AveragesNeverCountTheOverhang) {
  const ops::Pool pool = {ops::PoolKind::AverageWithPadding, {3}, {{3}, {1}, {1}, {0}}, {1}};
  EXPECT_THAT(run(pool, {floats({1, 1, 4}, {3, 6, 2, 4})}).to_doubles(), ElementsAre(3, 3));
}

TEST(Reference, MaximaPassNanOn) {
  const Tensor input = floats({3}, {1, NAN, 2});
  EXPECT_TRUE(std::isnan(run(ops::Reduce{ops::ReduceKind::Max, {0}}, {input}).to_doubles()[0]));
  EXPECT_THAT(run(ops::ArgReduce{}, {input}).to_integers(), ElementsAre(1));
}

TEST(Reference, ReflectsAsOftenAsThePadNeeds) {
  EXPECT_THAT(
      run(ops::Pad{ops::PadMode::Reflect, {5}, {0}}, {longs({3}, {0, 1, 2}), longs({}, {0})}).to_integers(),
      ElementsAre(1, 0, 1, 2, 1, 0, 1, 2));
}

TEST(Reference, RefusesAnIndexOutOfRange) {
  EXPECT_THAT([] { run(ops::Gather{}, {floats({2}, {1, 2}), longs({}, {2})}); },
              ThrowsMessage<InputError>(HasSubstr("index 2 is out of range")));
}

TEST(Graph, AMisfitNamesTheLayer) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::Float32, {1, 5, 8}});
  const ValueId w = graph.add_constant(Tensor({DType::Float32, {4, 2, 3}}));
  EXPECT_THAT([&] { graph.add_node(ops::Conv{{{1}, {1}, {0}, {0}}, 2}, {x, w}, {{"stem", "Conv"}}); },
              ThrowsMessage<InputError>("Conv \"stem\": 5 input channels do not divide into 2 groups"));
  EXPECT_THAT([&] { graph.add_node(ops::Broadcast{{1 << 30, 5, 8}}, {x}); },
              ThrowsMessage<InputError>(HasSubstr("past the limit")));
}

/// Doubles x, n times, and also gives each step's value.
Graph doubling_loop() {
  Graph body;
  body.add_input("", {DType::Int64, {}});
  const ValueId carried = body.add_input("", {DType::Float32, {1}});
  const ValueId doubled = body.add_node(ops::Binary{}, {carried, carried})[0];
  body.add_output("", body.add_constant(Tensor::filled({DType::Bool, {}}, 1)));
  body.add_output("", doubled);
  body.add_output("", doubled);
  Graph graph;
  const ValueId trips = graph.add_input("n", {DType::Int64, {}}, longs({}, {3}));
  const ValueId always = graph.add_constant(Tensor::filled({DType::Bool, {}}, 1));
  const ValueId x = graph.add_input("x", {DType::Float32, {1}});
  graph.add_output("steps",
                   graph.add_node(ops::Loop{std::make_shared<Graph>(body), 1}, {trips, always, x})[1]);
  return graph;
}

TEST(Graph, SurvivesJsonWithItsSubgraphsAndFixedInputs) {
  std::vector<Tensor> constants;
  const std::string text = graph_to_json(doubling_loop(), constants);
  const Graph graph = graph_from_json(text, constants);
  EXPECT_THAT(interpret(graph, {{"x", floats({1}, {1})}, {"n", longs({}, {3})}}).at("steps").to_doubles(),
              ElementsAre(2, 4, 8));
  const TensorMap changed = {{"x", floats({1}, {1})}, {"n", longs({}, {4})}};
  EXPECT_THAT([&] { interpret(graph, changed); },
              ThrowsMessage<InputError>(HasSubstr("for the value [3], not [4]")));
  EXPECT_THROW(graph_from_json(text.substr(0, text.size() / 2), constants), InputError);
  EXPECT_THROW(graph_from_json(text, {}), InputError);
}

TEST(Graph, ExtractKeepsOnlyWhatTheOutputsNeed) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::Float32, {1}});
  const ValueId negated = graph.add_node(ops::Unary{}, {x})[0];
  graph.add_node(ops::Binary{}, {x, graph.add_constant(floats({}, {1}))});
  const Graph part = extract(graph, graph.inputs(), {{"y", negated}});
  EXPECT_EQ(part.values().size(), 2);
  EXPECT_THAT(interpret(part, {{"x", floats({1}, {2})}}).at("y").to_doubles(), ElementsAre(-2));
}

}  // namespace
}  // namespace tilewright
