// The operator cases on every target, opt level, precision and knob space. Each sweep is a suite. A default
// run takes a slice of each; `scripts/test --full` takes all of it.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "ops/interpreter.hpp"
#include "relay_lite/compare.hpp"
#include "relay_lite/operator_cases.hpp"

namespace tilewright::testing {
namespace {

void run_levels(const Example& example, const std::string& target, Precision precision,
                const std::vector<int>& quick_levels) {
  const TensorMap expected = interpret(example.graph, example.inputs);
  for (const int level : is_full_run() ? std::vector{0, 1, 2, 3} : quick_levels) {
    SCOPED_TRACE("-O" + std::to_string(level));
    const Package package = compile_for(example.graph, target, {level, precision});
    for (const Step& step : package.steps) EXPECT_EQ(step.kind, StepKind::Kernel) << step.reason;
    expect_outputs(package, example.inputs, expected, precision == Precision::Fp32 ? 1e-4 : 2e-2);
  }
}

/// Draws a config from the knob space of each schedule that qualifies for one of the example's kernels.
/// With `pinned`, only the schedules that have that knob take part, and it has its largest value.
/// With `only`, no other schedule does, and every kernel is tried.
void run_configs(const Example& example, const Target& target, const std::string& pinned,
                 const std::string& only) {
  const Package package = build_package(example.graph, {&target, 1});
  std::mt19937 generator(example.graph.values().size());
  std::set<std::string> seen;
  for (const Step& step : package.steps) {
    const Workload workload = workload_of(step);
    TensorMap inputs;
    for (const Port& port : step.graph.inputs()) {
      const TensorType& type = step.graph.type(port.value);
      // Integers may be indices, and floats may go under a root.
      const Layout& layout = workload.inputs[inputs.size()];
      inputs[port.name] = as_stored(
          is_float(type.dtype) ? seeded(type, 0.1, 0.9, generator()) : seeded(type, 0, 2, generator()),
          layout);
    }
    const TensorMap expected = interpret(step.graph, inputs);
    for (const SearchSpace& space : search_spaces(workload, target)) {
      const auto fixed =
          std::ranges::find_if(space.knobs, [&](const Knob& knob) { return knob.name.ends_with(pinned); });
      if (!pinned.empty() && fixed == space.knobs.end()) continue;
      if (!only.empty() && space.schedule != only) continue;
      if (!seen.insert(space.schedule).second && only.empty() && !is_full_run()) continue;
      Choice choice{space.schedule};
      do {
        for (const Knob& knob : space.knobs)
          choice.config[knob.name] = knob.values[generator() % knob.values.size()];
        if (!pinned.empty()) choice.config[fixed->name] = fixed->values.back();
      } while (find_violation(workload, target, choice));
      SCOPED_TRACE(describe(workload) + " " + choice.schedule + " " +
                   ::testing::PrintToString(choice.config));
      expect_outputs(build_workload(workload, target, choice), inputs, expected,
                     target.precision == Precision::Fp32 ? 1e-4 : 2e-3);
    }
  }
  EXPECT_TRUE(only.empty() || seen.contains(only));
}

void run_random_configs(const Example& example, const std::string& target, const std::string& pinned = {}) {
  run_configs(example, resolve_targets(target, {})[0], pinned, {});
}

/// On any device but NVIDIA's, the kernels' own stand-ins do the work of its instructions.
void run_as_nvidia(const Example& example, const std::string& schedule,
                   Precision precision = Precision::Fp16) {
  Target target = resolve_targets("opencl", {3, precision})[0];
  target.device.compute_capability = 8;
  target.device.simulated = true;
  run_configs(example, target, {}, schedule);
}

class CaseTest : public ::testing::Test {
 public:
  explicit CaseTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

/// `quick` names the cases of a default run; none stands for all. With `widens`, a full run takes all.
void add_sweep(const std::string& suite, const std::set<std::string>& quick,
               const std::function<void(const Example&)>& run, bool widens = true) {
  for (const OperatorCase& operator_case : operator_cases()) {
    if (!(widens && is_full_run()) && !quick.empty() && !quick.contains(operator_case.name)) continue;
    ::testing::RegisterTest(suite.c_str(), operator_case.name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                            [=] { return new CaseTest([=] { run(operator_case.make()); }); });
  }
}

[[maybe_unused]] const bool kRegistered = [] {
  const std::set<std::string> varied = {"conv_chain_with_residual", "conv_prime_channels_batch", "depthwise",
                                        "deconv", "dense"};
  const std::set<std::string> few = {"depthwise_separable", "dense"};
  for (const std::string target : {"cpu", "opencl", "intel_gen9", "mali", "adreno"}) {
    const bool cpu = target == "cpu";
    // The vendors' libraries differ from the generic one only in convolution, matmul and pooling.
    add_sweep(target + "_fp32", cpu || target == "opencl" ? std::set<std::string>{} : varied,
              [=](const Example& example) {
                run_levels(example, target, Precision::Fp32, cpu ? std::vector{0, 3} : std::vector{3});
              });
    add_sweep(target + "_fp16", cpu ? varied : few,
              [=](const Example& example) { run_levels(example, target, Precision::Fp16, {3}); });
    add_sweep(target + "_configs", cpu ? varied : few,
              [=](const Example& example) { run_random_configs(example, target); });
  }
  add_sweep("opencl_separable", {"inverted_residuals"},
            [](const Example& example) { run_random_configs(example, "opencl", "quads"); });
  for (const std::string target : {"cpu", "opencl"}) {
    add_sweep(
        target + "_fusions", {"attention_grouped_causal", "attention_one_query", "dense_block"},
        [=](const Example& example) { run_random_configs(example, target); }, false);
  }
  for (const std::string target : {"opencl", "intel_gen9", "mali", "adreno"}) {
    add_sweep(
        target + "_fusions", {"one_row"},
        [=](const Example& example) { run_random_configs(example, target); }, false);
  }
  add_sweep(
      "opencl_prefetch", {"one_row"},
      [](const Example& example) { run_random_configs(example, "opencl", "prefetch"); }, false);
  add_sweep(
      "opencl_fusions", {"small_maps"}, [](const Example& example) { run_random_configs(example, "opencl"); },
      false);
  for (const auto& [suite, precision] :
       {std::pair("mali_fp32_", Precision::Fp32), {"mali_fp16_", Precision::Fp16}}) {
    add_sweep(
        std::string(suite) + "in_place", {"unpacked_operands"},
        [precision = precision](const Example& example) { run_levels(example, "mali", precision, {3}); },
        false);
  }
  add_sweep(
      "cpu_fusions", {"expansions"}, [](const Example& example) { run_random_configs(example, "cpu"); },
      false);
  add_sweep(
      "opencl_matrix_units", {"matrix_units"},
      [](const Example& example) { run_as_nvidia(example, "matrix"); }, false);
  add_sweep(
      "opencl_matrix_units", {"attention_of_halves"},
      [](const Example& example) { run_as_nvidia(example, "matrix_attention"); }, false);
  add_sweep(
      "opencl_warps", {"attention_one_query"},
      [](const Example& example) { run_as_nvidia(example, "attention", Precision::Fp32); }, false);
  add_sweep(
      "opencl_split", {"attention_one_query"},
      [](const Example& example) { run_as_nvidia(example, "split_attention", Precision::Fp32); }, false);
  add_sweep(
      "opencl_warps", {"one_row"},
      [](const Example& example) { run_as_nvidia(example, "held.direct", Precision::Fp32); }, false);
  add_sweep("opencl_row_lanes", {"conv_prime_channels_batch", "attention"},
            [](const Example& example) { run_random_configs(example, "opencl", "row_lanes"); });
  return true;
}();

}  // namespace
}  // namespace tilewright::testing
