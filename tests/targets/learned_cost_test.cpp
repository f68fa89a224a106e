#include "schedules/learned_cost.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "targets/selection.hpp"

namespace tilewright::schedules {
namespace {

using ::testing::ElementsAre;

Target large_gpu(int compute_capability) {
  Target target{Library::OpenCl};
  target.precision = Precision::Fp16;
  DeviceProfile& device = target.device;
  device.compute_capability = compute_capability;
  device.compute_units = 132;
  device.dedicated_local_mem = true;
  device.local_mem_size = 49152;
  device.max_work_group_size = device.max_work_item_sizes[0] = 1024;
  device.max_alloc = int64_t{1} << 34;
  return target;
}

Workload product(int64_t rows, int64_t depth, int64_t columns) {
  Workload workload;
  Graph& graph = workload.graph;
  const TensorType lhs{DType::Float32, {rows, depth}};
  const ValueId weights = graph.add_constant(Tensor({DType::Float32, {depth, columns}}));
  graph.add_output("y", graph.add_node(ops::MatMul{}, {graph.add_input("x", lhs), weights}, {})[0]);
  workload.inputs = {Layout::dense(lhs)};
  workload.output = Layout::dense(graph.type(graph.outputs()[0].value));
  return workload;
}

TEST(Descent, FollowsAValleyThatNoSingleKnobCan) {
  const auto cost = [](const Digits& point) -> std::optional<double> {
    if (point[0] + point[1] != 40) return std::nullopt;
    return std::abs(point[0] - 33) + std::abs(point[2] - 2);
  };
  EXPECT_THAT(descend(std::vector{41, 41, 9}, {0, 40, 8}, cost), ElementsAre(33, 7, 2));
}

TEST(Descent, KeepsItsStartWhereAllIsRefused) {
  EXPECT_THAT(descend(std::vector{3, 4}, {1, 2}, [](const Digits&) { return std::optional<double>(); }),
              ElementsAre(1, 2));
}

TEST(LearnedCost, ServesOnlyDevicesLikeTheOneThatWasMeasured) {
  for (const char* name : {"staged", "direct", "matrix", "attention", "matrix_attention"}) {
    EXPECT_NE(LearnedCost::of(name, large_gpu(9)), nullptr);
    EXPECT_EQ(LearnedCost::of(name, large_gpu(7)), nullptr);
  }
}

// No kernel beats the matrix units' peak or the launch, and a good one is not far behind both.
TEST(LearnedCost, DefaultsFitAndHavePlausibleCostsFarBeyondItsSamples) {
  const Target target = large_gpu(9);
  for (const auto& [rows, depth, columns] : std::vector<std::array<int64_t, 3>>{{1, 4, 4},
                                                                                {1, 8192, 8192},
                                                                                {200, 768, 768},
                                                                                {1000000, 16, 16},
                                                                                {8, 100000, 8},
                                                                                {30000, 4096, 4096}}) {
    const Workload workload = product(rows, depth, columns);
    SCOPED_TRACE(describe(workload));
    const SearchSpace best = search_spaces(workload, target).at(0);
    const double cycles = estimator(workload, target)({best.schedule, best.default_config}).value();
    const double arithmetic = 1.0 * rows * depth * columns / (132 * 2048),
                 bytes = 2.0 * (rows * depth + depth * columns + rows * columns);
    EXPECT_GT(cycles, std::max(arithmetic, 5000.0));
    EXPECT_LT(cycles, 8 * (arithmetic + bytes / 1500 + 9000));
  }
}

}  // namespace
}  // namespace tilewright::schedules
