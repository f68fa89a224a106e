#include "relay_lite/import/control_flow.hpp"

#include <algorithm>

#include "ops/shape_rules.hpp"
#include "relay_lite/import/regions.hpp"

namespace tilewright::importers {
namespace {

/// Whether running a node for a branch that is not taken can do no harm: it cannot fail, whatever the data.
bool is_harmless(const Graph& graph, const Node& node) {
  const auto is_bounded = [&](ValueId id) { return graph.type(id).is_bounded(); };
  if (!std::ranges::all_of(node.inputs, is_bounded) || !std::ranges::all_of(node.outputs, is_bounded))
    return false;
  std::vector<TensorType> types(node.inputs.size());
  std::ranges::transform(node.inputs, types.begin(), [&](ValueId input) { return graph.type(input); });
  std::vector<SizeRule> rules;
  infer_types(node.op, types, &rules);
  if (!rules.empty()) return false;
  if (is_any_of<ops::Extents, ops::Positions>(node.op)) return true;
  if (is_any_of<ops::Gather>(node.op))
    return graph.value(node.inputs[1]).constant.has_value() && types[0].live.empty();
  // Op lists the primitives that never index by data first.
  return node.op.index() <= Op(ops::Broadcast{}).index();
}

}  // namespace

ValueId next_value(const GraphBuilder& builder) {
  return static_cast<ValueId>(builder.graph().values().size());
}

std::optional<Terms> select_branch(Term condition, const Terms& chosen, const Terms& others, ValueId first) {
  const auto same_type = [](Term a, Term b) { return a.type() == b.type() && a.type().is_bounded(); };
  if (!std::ranges::equal(chosen, others, same_type)) return std::nullopt;
  GraphBuilder& builder = condition.builder();
  for (const int index : region_of(builder, joined(chosen, others), first).nodes) {
    if (!is_harmless(builder.graph(), builder.graph().nodes()[index])) return std::nullopt;
  }
  Terms results;
  for (size_t index = 0; index < chosen.size(); ++index)
    results.push_back(select(condition, chosen[index], others[index]));
  return results;
}

Terms keep_branches(Term condition, const Terms& chosen, const Terms& others, ValueId first) {
  GraphBuilder& builder = condition.builder();
  const Terms captures = region_of(builder, joined(chosen, others), first).captures;
  const ops::If op = {subgraph(builder, captures, chosen), subgraph(builder, captures, others)};
  return builder.add_node(op, joined({condition}, captures));
}

Terms keep_loop(Term trip_limit, Term condition, const Terms& initial, const LoopBody& body) {
  GraphBuilder& builder = condition.builder();
  std::vector<TensorType> types(initial.size());
  std::ranges::transform(initial, types.begin(), &Term::type);
  while (true) {
    const ValueId first = next_value(builder);
    Terms parameters = {builder.parameter({DType::Int64, {}})};
    for (const TensorType& type : types) parameters.push_back(builder.parameter(type));
    const Terms outputs = convert_trip(body, parameters[0], {parameters.begin() + 1, parameters.end()});
    if (outputs.size() <= types.size()) throw InputError("the body does not carry {} values", types.size());
    const std::vector<TensorType> before = types;
    for (size_t index = 0; index < types.size(); ++index)
      types[index] = common_type(types[index], outputs[index + 1].type());
    if (types != before) continue;
    const Terms captures = region_of(builder, outputs, first).captures;
    const ops::Loop op = {subgraph(builder, joined(parameters, captures), outputs), std::ssize(initial)};
    return builder.add_node(op, joined(joined({trip_limit, condition}, initial), captures));
  }
}

}  // namespace tilewright::importers
