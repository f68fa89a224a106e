#include "accuracy/run_series.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/interpreter.hpp"
#include "ops/live_sizes.hpp"

namespace tilewright {

TensorMap with_states(const Graph& graph, TensorMap outputs, const TensorMap& states) {
  for (const State& state : graph.states) outputs[state.output] = states.at(state.name);
  return outputs;
}

std::vector<Tensor> in_order(const std::vector<Port>& ports, const TensorMap& tensors) {
  std::vector<Tensor> ordered;
  ordered.reserve(ports.size());
  for (const Port& port : ports) ordered.push_back(tensors.at(port.name));
  return ordered;
}

TensorMap run_with_states(const Graph& graph, const TensorMap& inputs, Runner& runner) {
  const TensorMap outputs = runner.run(inputs);
  return with_states(graph, outputs, graph.states.empty() ? TensorMap() : runner.states());
}

std::vector<OutputRule> rules_of(const Graph& graph, const CheckedRun& run, Precision precision) {
  return model_rules(graph, precision, in_order(graph.inputs(), run.all.inputs),
                     in_order(graph.outputs(), run.all.outputs), run.sizes);
}

const std::vector<OutputRule>& RunSeries::rules_for(const Graph& graph, size_t run, Precision precision) {
  TensorMap rounded_states;
  for (CheckedRun& each : std::span(runs).first(run + 1)) {
    const Graph& own = *entries_of(graph)[each.entry];
    if (!each.rules.contains(precision)) {
      CheckedRun rounded = each;
      for (const State& state : own.states) {
        Tensor& input = rounded.all.inputs.at(state.input);
        const auto kept = rounded_states.find(state.name);
        if (kept != rounded_states.end() && kept->second.type() == input.type()) input = kept->second;
      }
      each.rules[precision] = rules_of(own, rounded, precision);
    }
    for (const State& state : own.states) {
      const auto output = std::ranges::find(own.outputs(), state.output, &Port::name) - own.outputs().begin();
      if (const std::optional<Tensor>& value = each.rules[precision].at(output).rounded)
        rounded_states[state.name] = *value;
    }
  }
  return runs[run].rules[precision];
}

TensorMap RunSeries::states_for(const Graph& entry) const {
  TensorMap inputs;
  for (const State& state : entry.states) {
    if (states_.contains(state.name)) inputs[state.input] = states_.at(state.name);
  }
  return inputs;
}

SizeValues RunSeries::next_seed() const { return {{run_seed().symbol()->name, seed_of_run(0, runs.size())}}; }

void RunSeries::add(const Graph& graph, size_t entry, TensorMap inputs) {
  const Graph& own = *entries_of(graph)[entry];
  for (const State& state : own.states) {
    if (inputs.contains(state.input)) throw InputError("\"{}\" is state, so it takes no array", state.input);
  }
  inputs.merge(states_for(own));
  TensorMap outputs = interpret(own, inputs, next_seed());
  keep(graph, entry, {std::move(inputs), std::move(outputs)});
}

void RunSeries::add_seeded(const Graph& graph, size_t entry, uint64_t seed, Reach reach) {
  const Graph& own = *entries_of(graph)[entry];
  const TensorMap states = states_for(own);
  std::optional<SizeValues> sizes = sizes_for(own, reach, states);
  if (!sizes) throw InputError("no sizes were found there that suit both the model and its ranges");
  sizes->merge(next_seed());
  Example example = seeded_example(own, seed + runs.size(), *sizes, states);
  for (const Port& port : own.returned_outputs()) {
    if (finite_share(example.outputs.at(port.name)) == 0)
      throw NothingFinite("on seeded inputs nothing in output \"{}\" is finite", port.name);
  }
  keep(graph, entry, std::move(example));
}

void RunSeries::keep(const Graph& graph, size_t entry, Example example) {
  const Graph& own = *entries_of(graph)[entry];
  CheckedRun run{.entry = entry,
                 .all = {with_defaults(own, std::move(example.inputs)), std::move(example.outputs)},
                 .sizes = next_seed()};
  // The reference has no end to its states.
  for (const State& state : own.states) {
    const TensorType& type = input_type(own, state.input);
    SizeReader().read(fmt::format("the state \"{}\"", state.name), type,
                      run.all.outputs.at(state.output).type());
  }
  const auto say = [&](const std::string& part) {
    run.occasion += (run.occasion.empty() ? "" : ", ") + part;
  };
  if (!graph.other_entries.empty()) say(fmt::format("entry point \"{}\"", own.origin.entry));
  if (!own.states.empty()) say(fmt::format("run {}", runs.size() + 1));
  for (const Port& port : own.given_inputs()) {
    const Tensor& input = run.given[port.name] = run.all.inputs.at(port.name);
    if (!own.type(port.value).live.empty())
      say(fmt::format("\"{}\" {}", port.name, to_string(input.shape())));
  }
  for (const State& state : own.states) states_[state.name] = run.all.outputs.at(state.output);
  runs.push_back(std::move(run));
}

}  // namespace tilewright
