#include <algorithm>

#include "ir/definitions.hpp"
#include "ir/form.hpp"
#include "ir/role.hpp"
#include "relay_lite/passes/joiner.hpp"

namespace tilewright::passes {
namespace {

/// A row is finished by the threads that reduce it. With few and long rows, a map of its own has more.
constexpr int64_t kLongestRow = 16384, kFewestLongRows = 64;

bool is_arithmetic(const Joiner& joiner, int index) {
  return joiner.has_only(index, [&](const Node& node) {
    const ir::Role role = ir::role_of(joiner.graph(), node);
    return role == ir::Role::Elementwise || (role == ir::Role::Anchor && ir::reduces_rows(node.op));
  });
}

/// Whether a group that reduces is a few passes over each row.
bool makes_rows(const Graph& graph) {
  const std::optional<Node> whole = ir::composed(graph, graph.outputs()[0].value);
  const std::optional<ir::Form> form = whole ? ir::form_of(ir::definition_of(graph, *whole)) : std::nullopt;
  if (!form || form->kind != ir::FormKind::Rows) return false;
  const int64_t length = ir::points_of(form->reduced).most();
  if (form->keeps_reduced && length > kLongestRow &&
      ir::points_of(form->axes).most() < kFewestLongRows * length)
    return false;
  // Each pass would work a term out anew, perhaps with other roundings, and then miss its own extreme.
  const auto is_extreme = [](const ir::Reduction& reduction) {
    return reduction.kind == ops::ReduceKind::Max || reduction.kind == ops::ReduceKind::Min;
  };
  const bool looks_again = form->keeps_reduced || form->reductions.back().pass > 0;
  return !looks_again || std::ranges::none_of(form->reductions, is_extreme) ||
         std::ranges::all_of(graph.nodes(), [&](const Node& node) {
           const auto* reduce = std::get_if<ops::Reduce>(&node.op);
           const bool adds =
               is_any_of<ops::Normalize>(node.op) || (reduce != nullptr && !is_extreme({reduce->kind}));
           return !ir::reduces_rows(node.op) || adds || graph.value(node.inputs[0]).producer < 0;
         });
}

/// Whether the group's result is as large as one that the union computes or reduces already. Otherwise it is
/// broadcast, and each of its elements would be computed many times.
bool matches(const Joiner& joiner, int index, const Joiner::Members& members) {
  const Graph& graph = joiner.graph();
  const Sizes own = graph.type(joiner.output(index)).sizes();
  return std::ranges::any_of(joiner.united(members).nodes, [&](int member) {
    const Node& node = graph.nodes()[member];
    return graph.type(node.outputs[0]).sizes() == own ||
           (ir::reduces_rows(node.op) && graph.type(node.inputs[0]).sizes() == own);
  });
}

}  // namespace

std::vector<Group> join_rows(const Graph& graph, std::vector<Group> groups) {
  Joiner joiner(graph, std::move(groups));
  return joiner.run([&](int last) -> Joiner::Members {
    if (!is_arithmetic(joiner, last)) return {};
    Joiner::Members members = {last};
    bool reduces = joiner.anchor(last) != nullptr;
    const auto add = [&](ValueId input) {
      const std::optional<int> feeder = joiner.feeder(input, members);
      if (!feeder || !is_arithmetic(joiner, *feeder) ||
          (joiner.anchor(*feeder) == nullptr && !(reduces && matches(joiner, *feeder, members))))
        return false;
      Joiner::Members more = members;
      more.insert(*feeder);
      if (!joiner.fits(more) || !makes_rows(graph_of(graph, joiner.united(more)))) return false;
      members = std::move(more);
      return reduces = true;
    };
    while (std::ranges::any_of(joiner.united(members).inputs, add)) {
    }
    return members;
  });
}

}  // namespace tilewright::passes
