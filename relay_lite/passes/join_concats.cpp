#include <algorithm>

#include "ir/role.hpp"
#include "relay_lite/passes/joiner.hpp"

namespace tilewright::passes {
namespace {

/// Each element of the result loads one of every part.
constexpr size_t kMostParts = 2;

}  // namespace

std::vector<Group> join_concats(const Graph& graph, std::vector<Group> groups) {
  Joiner joiner(graph, std::move(groups));
  const auto is_view = [&](ValueId value) {
    const int producer = graph.value(value).producer;
    return producer >= 0 && ir::role_of(graph, graph.nodes()[producer]) == ir::Role::View;
  };
  return joiner.run([&](int last) -> Joiner::Members {
    if (!joiner.is_elementwise(last)) return {};
    Joiner::Members members = {last};
    for (const ValueId input : joiner.group(last).inputs) {
      const std::optional<int> feeder = joiner.feeder(input, members);
      if (!feeder || graph.type(input).sizes() != graph.type(joiner.output(last)).sizes()) continue;
      const Node& concat = graph.nodes()[graph.value(input).producer];
      // A part that a kernel makes is written in its place for nothing, but a view has to be copied.
      if (!is_any_of<ops::Concat>(concat.op) || concat.inputs.size() > kMostParts ||
          std::ranges::none_of(concat.inputs, is_view))
        continue;
      members.insert(*feeder);
      for (const ValueId part : concat.inputs) {
        const std::optional<int> maker = joiner.feeder(part, members);
        if (maker && joiner.is_elementwise(*maker) && joiner.group(*maker).nodes.size() == 1)
          members.insert(*maker);
      }
    }
    return members;
  });
}

}  // namespace tilewright::passes
