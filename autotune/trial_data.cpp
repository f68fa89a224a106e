#include "autotune/trial_data.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include "ops/interpreter.hpp"
#include "relay_lite/pipeline.hpp"

namespace tilewright {

Trial trial_for_kernel(const Workload& workload, const Target& target) {
  const Graph graph = graph_as_tried(workload);
  const Precision precision = uses_half(graph, target) ? Precision::Fp16 : Precision::Fp32;
  // Poison is NaN, so only finite results can expose a kernel that skips some.
  Example example = seeded_example(graph);
  bool is_changed = false;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    // The reference gets the values that the kernel will read.
    Tensor& input = example.inputs.at(graph.inputs()[index].name);
    const Tensor drawn = std::exchange(input, as_stored(input, workload.inputs.at(index)));
    is_changed |= !std::ranges::equal(drawn.bytes(), std::as_const(input).bytes());
  }
  Trial trial{.inputs = example.inputs,
              .expected = is_changed ? interpret(graph, example.inputs) : example.outputs};
  const std::vector<Tolerance> tolerances = kernel_tolerances(graph, precision);
  for (size_t index = 0; index < tolerances.size(); ++index)
    trial.tolerances[graph.outputs()[index].name] = tolerances[index];
  return trial;
}

Trial trial_for_model(const Graph& graph, Precision precision, Checker& checker) {
  Trial trial{.inputs = checker.inputs(), .expected = checker.reference()};
  const std::vector<OutputRule>& rules = checker.rules_for(precision);
  for (size_t index = 0; index < rules.size(); ++index) {
    const std::string& name = graph.outputs()[index].name;
    // As in `check`, such an output is judged kernel by kernel alone. A state is not returned.
    if (rules[index].hangs_on_a_choice || std::ranges::count(graph.states, name, &State::output) > 0)
      trial.expected.erase(name);
    trial.tolerances[name] = rules[index].tolerance;
  }
  return trial;
}

std::vector<Trial> trials_at_other_sizes(const Graph& graph) {
  std::vector<Trial> trials;
  for (const Graph* entry : entries_of(graph)) {
    std::vector<SizeValues> tried;
    if (entry == &graph) tried.push_back(sizes_for(graph, Reach::Middling).value_or(SizeValues()));
    for (const Reach reach : {Reach::Least, Reach::Small, Reach::Middling, Reach::Most}) {
      const std::optional<SizeValues> sizes = sizes_for(*entry, reach);
      if (!sizes || std::ranges::count(tried, *sizes) > 0) continue;
      trials.push_back({.inputs = seeded_inputs(*entry, 0, tried.emplace_back(*sizes)),
                        .entry = entry == &graph ? "" : entry->origin.entry});
    }
  }
  return trials;
}

Measurement weigh_alike(std::span<const Measurement> measurements) {
  const auto count = static_cast<double>(measurements.size());
  Measurement all = measurements.front();
  double logarithms = 0;
  for (const Measurement& each : measurements) logarithms += std::log(std::max(each.milliseconds, 1e-6));
  all.milliseconds = std::exp(logarithms / count);
  for (size_t step = 0; step < all.step_milliseconds.size(); ++step) {
    double shares = 0;
    for (const Measurement& each : measurements)
      shares += each.step_milliseconds.at(step) / std::max(each.milliseconds, 1e-6);
    all.step_milliseconds[step] = all.milliseconds * shares / count;
  }
  return all;
}

}  // namespace tilewright
