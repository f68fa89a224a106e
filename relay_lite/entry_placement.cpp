// The placement of entry points: their inputs, their outputs and the states that they share.
#include <algorithm>

#include "core/error.hpp"
#include "ir/role.hpp"
#include "relay_lite/passes/index_checks.hpp"
#include "relay_lite/placement.hpp"
#include "relay_lite/placer.hpp"

namespace tilewright {
namespace {

ValueId value_named(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::find(ports, name, &Port::name)->value;
}

/// Each state gets one buffer, with room for the largest that any entry point lets it be.
void add_states(const Graph& graph, Placement& placement) {
  std::vector<StateBuffer>& states = placement.placed.states;
  for (const Graph* entry : entries_of(graph)) {
    for (const State& state : entry->states) {
      const TensorType type = input_type(*entry, state.input).largest();
      auto known = std::ranges::find(states, state.name, &StateBuffer::name);
      if (known == states.end()) known = states.insert(known, {state.name, {0, type}, state.initial});
      TensorType& largest = known->view.type;
      if (largest.dtype != type.dtype || largest.rank() != type.rank())
        throw InputError("the state \"{}\" is {} in one entry point and {} in another", state.name,
                         to_string(largest), to_string(type));
      std::ranges::transform(largest.shape, type.shape, largest.shape.begin(), std::ranges::max);
    }
  }
  for (StateBuffer& state : states)
    state.view = placement.placed.add_tensor(state.view.type, Layout::dense(state.view.type),
                                             placement.home_of(state.view.type));
}

}  // namespace

PlacedGraph place_graph(const Graph& graph, std::span<Target> targets, ChoiceSource* choices) {
  Placement placement{targets, VariantChooser(choices), !graph.other_entries.empty()};
  add_states(graph, placement);
  for (const Graph* entry : entries_of(graph)) {
    std::vector<int64_t> checked = passes::indexed_extents(*entry);
    for (size_t input = 0; input < checked.size(); ++input) {
      if (std::ranges::count(entry->states, entry->inputs()[input].name, &State::input) > 0)
        checked[input] = 0;
    }
    placement.chooser.sample(*entry);
    placement.placed.entries.push_back(
        Placer(placement, prepare_graph(*entry, checked, targets)).place_entry(*entry, checked));
  }
  return std::move(placement.placed);
}

Entry Placer::place_entry(const Graph& source, std::span<const int64_t> checked_inputs) {
  Entry entry{.rules = size_rules_of(source), .first_step = placed_.steps.size(), .origin = source.origin};
  for (const State& state : source.states) {
    const size_t position =
        std::ranges::find(placed_.states, state.name, &StateBuffer::name) - placed_.states.begin();
    const ValueId before = value_named(graph_.inputs(), state.input),
                  after = value_named(graph_.outputs(), state.output);
    views_[before] = {placed_.states[position].view.buffer, graph_.type(before),
                      placed_.states[position].view.layout};
    entry.state_uses.push_back({position, graph_.type(before), graph_.type(after)});
    update_in_place(before, after);
  }
  for (size_t position = 0; position < graph_.inputs().size(); ++position) {
    const Port& input = graph_.inputs()[position];
    if (views_.contains(input.value)) continue;
    const TensorType& type = graph_.type(input.value);
    views_[input.value] = placed_.add_tensor(type, Layout::dense(type), placement_.home_of(type));
    entry.inputs.push_back({input.name, views_[input.value], input.fixed, checked_inputs[position]});
  }
  place_groups();

  // The caller reads the outputs after the states have changed, and one state may take another's old value.
  for (const Port& output : source.returned_outputs()) {
    const View view = view_of(value_named(graph_.outputs(), output.name));
    entry.outputs.push_back(
        {output.name, is_in_state(view) ? set_aside(view, {output.name, "Output"}) : view});
  }
  std::vector<std::tuple<View, View, Layer>> commits;
  for (size_t index = 0; index < source.states.size(); ++index) {
    const View next = view_of(value_named(graph_.outputs(), source.states[index].output));
    const View& state = placed_.states[entry.state_uses[index].state].view;
    if (next.buffer == state.buffer && next.layout == state.layout) continue;
    const Layer layer{source.states[index].name, "State"};
    commits.emplace_back(is_in_state(next) ? set_aside(next, layer) : next,
                         View{state.buffer, next.type, state.layout}, layer);
  }
  bundler_.close();
  const size_t first_commit = placed_.steps.size();
  for (const auto& [from, to, layer] : commits) copy(from, to, {layer});
  entry.commit_steps = placed_.steps.size() - first_commit;
  return entry;
}

void Placer::update_in_place(ValueId before, ValueId after) {
  const View& state = views_.at(before);
  const int producer = graph_.value(after).producer;
  if (opt_level_ < 2 || producer < 0 || placed_.memory(state) != memory_of(targets_[0])) return;
  const Node& node = graph_.nodes()[producer];
  if (node.inputs.empty() || node.inputs[0] != before || ir::role_of(graph_, node) == ir::Role::Opaque)
    return;
  if (is_any_of<ops::ScatterElements, ops::ScatterND>(node.op)) {
    // It cannot be undone, so nothing may read the old value and nothing may fail afterwards.
    const auto group =
        std::ranges::find(prepared_.groups, producer, [](const Group& each) { return each.nodes.back(); });
    const bool may_fail = std::any_of(group, prepared_.groups.end(), [&](const Group& later) {
      return ir::role_of(graph_, last_node(later)) == ir::Role::Opaque ||
             (!prepared_.checks.empty() && last_node(later).outputs[0] == graph_.outputs().back().value);
    });
    if (may_fail || readers_[before].size() > 1 || std::ranges::count(node.inputs, before) > 1) return;
    checks_early_ = true;
  } else if (!is_any_of<ops::Concat>(node.op)) {
    return;
  }
  wholes_.insert({after, {{state.buffer, graph_.type(after), state.layout}, targets_.data()}});
}

bool Placer::is_in_state(const View& view) const {
  return std::ranges::any_of(placed_.states,
                             [&](const StateBuffer& state) { return state.view.buffer == view.buffer; });
}

View Placer::set_aside(const View& view, const Layer& layer) {
  View own = placed_.add_tensor(view.type, Layout::dense(view.type), placed_.memory(view));
  copy(view, own, {layer});
  return own;
}

}  // namespace tilewright
