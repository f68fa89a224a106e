// Every operator case on every target. A default run takes a slice of the sweep; --full takes all of it.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "ops/interpreter.hpp"
#include "relay_lite/compare.hpp"
#include "relay_lite/operator_cases.hpp"

namespace tilewright::testing {
namespace {

class Operators : public ::testing::TestWithParam<OperatorCase> {
 protected:
  void run_on(const std::string& target, const std::vector<int>& quick_levels) {
    const Example example = GetParam().make();
    const TensorMap expected = interpret(example.graph, example.inputs);
    for (const int level : is_full_run() ? std::vector{0, 1, 2, 3} : quick_levels) {
      SCOPED_TRACE("-O" + std::to_string(level));
      const Package package = compile_for(example.graph, target, {.opt_level = level});
      for (const Step& step : package.steps) EXPECT_EQ(step.kind, StepKind::Kernel) << step.reason;
      expect_outputs(package, example.inputs, expected);
    }
  }

  /// Draws configs from each knob space of each of the case's kernels.
  void run_random_configs(const std::string& target_name, int quick_draws) {
    const Example example = GetParam().make();
    const Target target = resolve_targets(target_name, {})[0];
    std::mt19937 generator(std::hash<std::string>{}(GetParam().name));
    std::set<std::string> seen;
    const Package package = compile_for(example.graph, target_name);
    for (const Step& step : package.steps) {
      const Workload workload = workload_of(step);
      TensorMap inputs;
      for (const Port& port : step.graph.inputs()) {
        const TensorType& type = step.graph.type(port.value);
        inputs[port.name] =
            seeded(type, is_signed(type.dtype) ? -1 : 0, is_float(type.dtype) ? 1 : 2, generator());
      }
      const TensorMap expected = interpret(step.graph, inputs);
      for (const SearchSpace& space : search_spaces(workload, target)) {
        if (!is_full_run() && !seen.insert(space.schedule).second) continue;
        for (int draws = is_full_run() ? 3 : quick_draws; draws > 0;) {
          Choice choice{space.schedule};
          for (const Knob& knob : space.knobs)
            choice.config[knob.name] = knob.values[generator() % knob.values.size()];
          if (find_violation(workload, target, choice)) continue;
          SCOPED_TRACE(describe(workload) + " " + choice.schedule + " " +
                       ::testing::PrintToString(choice.config));
          expect_outputs(build_workload(workload, target, choice), inputs, expected);
          --draws;
        }
      }
    }
  }
};

class HeavyOperators : public Operators {};

TEST_P(Operators, Cpu) { run_on("cpu", {0, 3}); }
TEST_P(Operators, OpenCl) { run_on("opencl", {3}); }
TEST_P(HeavyOperators, CpuConfigs) { run_random_configs("cpu", 1); }
TEST_P(HeavyOperators, OpenClConfigs) { run_random_configs("opencl", 1); }

std::vector<OperatorCase> heavy_cases() {
  std::vector<OperatorCase> cases = operator_cases();
  std::erase_if(cases, [](const OperatorCase& operator_case) { return !operator_case.heavy; });
  return cases;
}

INSTANTIATE_TEST_SUITE_P(, Operators, ::testing::ValuesIn(operator_cases()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, HeavyOperators, ::testing::ValuesIn(heavy_cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::testing
