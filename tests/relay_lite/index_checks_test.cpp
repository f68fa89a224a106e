// A run fails on an index that is out of range, wherever the index comes from.
#include <gmock/gmock.h>

#include <random>

#include "core/error.hpp"
#include "core/files.hpp"
#include "ops/interpreter.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/compare.hpp"
#include "relay_lite/operator_cases.hpp"
#include "relay_lite/passes/integer_ranges.hpp"
#include "runtime/opencl/queue.hpp"
#include "runtime/package_file.hpp"
#include "runtime/session.hpp"

namespace tilewright::testing {
namespace {

using namespace build;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Graph graph_of(const TensorType& input, const std::function<Term(Term table, Term x)>& function) {
  GraphBuilder builder;
  const Term table = builder.constant(seeded({DType::Int32, {4, 6}}, 0, 100));
  builder.output("y", function(table, builder.input("x", input)));
  return builder.finish();
}

class IndexChecks : public ::testing::TestWithParam<std::tuple<const char*, int>> {
 protected:
  void SetUp() override {
    if (std::string_view(std::get<0>(GetParam())) != "cpu" && list_devices().empty())
      GTEST_SKIP() << "no OpenCL driver";
  }

  /// Each pair is a value for the input's last element, and the refusal, or "" if it is in range.
  static void expect_runs(const Graph& graph, const std::vector<std::pair<int64_t, std::string>>& cases) {
    const auto& [target, level] = GetParam();
    const Package package = compile_for(graph, target, {level});
    for (const Step& step : package.steps) EXPECT_NE(step.kind, StepKind::Reference) << step.reason;
    Session session(package_from_bytes(bytes_of(package_to_bytes(package))));
    const TensorType& type = graph.type(graph.inputs()[0].value);
    for (const auto& [last, refusal] : cases) {
      Tensor x = Tensor::filled({DType::Int64, type.shape}, 1);
      x.values<int64_t>().back() = last;
      const TensorMap inputs = {{"x", x.cast(type.dtype)}};
      if (!refusal.empty()) {
        EXPECT_THAT([&] { session.run(inputs); }, ThrowsMessage<InputError>(HasSubstr(refusal)));
        continue;
      }
      const TensorMap outputs = session.run(inputs);
      EXPECT_EQ(outputs.size(), 1);
      EXPECT_EQ(outputs.at("y").to_integers(), interpret(graph, inputs).at("y").to_integers());
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Targets, IndexChecks,
                         ::testing::Combine(::testing::Values("cpu", "opencl"), ::testing::Values(0, 3)));

TEST_P(IndexChecks, FindAComputedIndexAmongFewOrMany) {
  for (const int64_t count : {3, 2000}) {
    expect_runs(graph_of({DType::Int64, {count}}, [](Term table, Term x) { return gather(table, -x, 0); }),
                {{-4, "Gather: index 4 is out of range for an extent of 4"},
                 {4, ""},
                 {5, "index -5 is out"},
                 {int64_t{1} << 32, "index -4294967296 is out"},
                 {-3, ""}});
  }
}

TEST_P(IndexChecks, GiveEachPlaceOfATupleItsOwnExtent) {
  const auto lookup = [](Term table, Term x) { return x.builder().add(ops::GatherND{}, {table, x}); };
  expect_runs(graph_of({DType::Int64, {3, 2}}, lookup),
              {{5, ""}, {6, "GatherND: index 6 is out of range for an extent of 6"}});
}

TEST_P(IndexChecks, TellSeveralGathersApart) {
  const auto both = [](Term table, Term x) {
    return gather_elements(table, x + 1, 1) + gather_elements(table, x - 2, 0);
  };
  expect_runs(graph_of({DType::Int32, {2, 2}}, both), {{4, ""},
                                                       {5, "index 6 is out of range for an extent of 6"},
                                                       {-3, "index -5 is out of range for an extent of 4"}});
}

TEST(IndexCheck, ReadsAnInputThatIsBoundToTheDevice) {
  if (list_devices().empty()) GTEST_SKIP() << "no OpenCL driver";
  opencl::Queue queue(opencl::driver().devices[0]);
  const Graph graph = graph_of({DType::Int32, {2}}, [](Term table, Term x) { return gather(table, x, 0); });
  Session session(compile_for(graph, "opencl", {.device = "0"}), {.opencl_context = queue.context()});
  const auto buffer = queue.create_buffer(8);
  queue.write(buffer.get(), 0, Tensor::from<int32_t>({2}, {0, 9}).bytes());
  session.bind_opencl("x", buffer.get());
  EXPECT_THAT([&] { session.execute(); },
              ThrowsMessage<InputError>(HasSubstr("input \"x\": index 9 is out")));
}

TEST(IndexCheck, CostsNothingWhereTheRangeIsKnown) {
  const auto checks = [](DType dtype, const std::function<Term(Term)>& index) {
    const Graph graph =
        graph_of({dtype, {3, 4}}, [&](Term table, Term x) { return gather(table, index(x), 0); });
    return std::ranges::count(compile_for(graph, "opencl", {.profile = DeviceProfile{}}).steps,
                              StepKind::Check, &Step::kind);
  };
  EXPECT_EQ(checks(DType::Int64, [](Term x) { return transpose(x, {1, 0}); }), 0);
  EXPECT_EQ(checks(DType::Float32, [](Term x) { return x.builder().add(ops::ArgReduce{1}, {x}); }), 0);
  EXPECT_EQ(checks(DType::Float32, [](Term x) { return clip(cast(x, DType::Int32), 0, 1) * 2 + 1; }), 0);
  EXPECT_EQ(checks(DType::Float32, [](Term x) { return clip(cast(x, DType::Int32), 0, 1) * 2 + 2; }), 1);
}

TEST(IntegerRanges, HoldEveryElementOfRandomArithmetic) {
  using enum ops::BinaryKind;
  std::mt19937 random(5);
  const auto pick = [&](const auto& options) { return options[random() % options.size()]; };
  const std::vector<int64_t> edges = {0, 1, -1, 7, -300, 70000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
  int narrowed = 0;
  for (int round = 0; round < 300; ++round) {
    Graph graph;
    std::vector<ValueId> values = {graph.add_input("x", {DType::Int64, {std::ssize(edges)}})};
    for (int step = 0; step < 8; ++step) {
      const DType dtype =
          pick(std::array{DType::Int32, DType::Int64, DType::Int64, DType::UInt8, DType::Float32});
      const ValueId other =
          random() % 2 == 0 ? pick(values) : graph.add_constant(Tensor::from({}, std::vector{pick(edges)}));
      const auto cast = [&](ValueId value) { return graph.add_node(ops::Cast{dtype}, {value})[0]; };
      const ops::Binary op{pick(std::array{Add, Sub, Mul, Div, Min, Min, Max, Max})};
      values.push_back(graph.add_node(op, {cast(values.back()), cast(other)})[0]);
      graph.add_output(std::to_string(step), values.back());
    }
    const auto ranges = passes::integer_ranges(graph, {});
    const TensorMap outputs = interpret(graph, {{"x", Tensor::from({std::ssize(edges)}, edges)}});
    for (const Port& port : graph.outputs()) {
      const passes::IntegerRange range = ranges[port.value];
      narrowed += graph.type(port.value).dtype != DType::UInt8 && range.within({-100000, 100000}) ? 1 : 0;
      for (const int64_t element : outputs.at(port.name).to_integers())
        ASSERT_TRUE(element >= range.low && element <= range.high)
            << "round " << round << ", step " << port.name;
    }
  }
  EXPECT_GT(narrowed, 100);
}

}  // namespace
}  // namespace tilewright::testing
