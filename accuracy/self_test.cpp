#include "accuracy/self_test.hpp"

#include <algorithm>
#include <cmath>

namespace tilewright {
namespace {

Checker checker_for(const Graph& graph, const TensorMap& inputs) {
  const std::vector<const Graph*> entries = entries_of(graph);
  const auto taker = std::ranges::find_if(entries, [&](const Graph* entry) {
    const std::vector<Port> ports = entry->given_inputs();
    return ports.size() == inputs.size() && !entry->returned_outputs().empty() &&
           std::ranges::all_of(ports, [&](const Port& port) { return inputs.contains(port.name); });
  });
  TensorMap copies;
  for (const auto& [name, tensor] : inputs) copies[name] = tensor.clone();
  try {
    return {graph, copies, {}, taker == entries.end() ? "" : (*taker)->origin.entry};
  } catch (const InputError& error) {
    throw InputError("the self-test's inputs do not suit the model: {}", error.what());
  }
}

/// A kernel that does nothing leaves zeros.
bool can_show_a_fault(const Tensor& output) {
  return std::ranges::any_of(output.to_doubles(), [](double value) { return std::isnormal(value); });
}

}  // namespace

SelfTestMaker::SelfTestMaker(const Graph& graph, const TensorMap& inputs)
    : checker_(checker_for(graph, inputs)) {
  const auto tells = [&](const Port& port) { return can_show_a_fault(checker_.reference().at(port.name)); };
  if (std::ranges::none_of(checker_.graph().returned_outputs(), tells))
    throw InputError(
        "on the self-test's inputs every output is empty, zero or not finite, so give it a typical input");
}

SelfTest SelfTestMaker::for_precision(Precision precision) {
  const Graph& graph = checker_.graph();
  const std::vector<OutputRule>& rules = checker_.rules_for(precision);
  SelfTest test{graph.origin.entry, checker_.inputs()};
  for (size_t index = 0; index < rules.size(); ++index) {
    const std::string& name = graph.outputs()[index].name;
    if (std::ranges::count(graph.states, name, &State::output) == 0)
      test.outputs[name] = {checker_.reference().at(name), rules[index].tolerance,
                            rules[index].hangs_on_a_choice};
  }
  return test;
}

}  // namespace tilewright
