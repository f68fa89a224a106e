#include "relay_lite/passes/index_checks.hpp"

#include <algorithm>
#include <numeric>

#include <set>
#include "ir/role.hpp"
#include "relay_lite/passes/integer_ranges.hpp"

namespace tilewright::passes {
namespace {

/// Of a tensor with more indices, the host reads only the lowest and the highest.
constexpr int64_t kMostIndicesRead = 1024;

/// Whether every element of the node's inputs comes out, as the same index.
bool keeps_indices(const Op& op) {
  if (const auto* cast = std::get_if<ops::Cast>(&op))
    return cast->to == DType::Int32 || cast->to == DType::Int64;
  return is_any_of<ops::Reshape, ops::Transpose, ops::Broadcast, ops::Concat>(op);
}

/// The extents that a node's second input indexes. If there are several, its last axis goes over them.
Sizes indexed_by(const Graph& graph, const Node& node) {
  const auto extents = [&](int64_t first, int64_t count) {
    const Sizes data = graph.type(node.inputs[0]).sizes();
    return Sizes(data.begin() + first, data.begin() + first + std::max<int64_t>(count, 0));
  };
  const auto tuple = [&] { return graph.type(node.inputs[1]).shape.back(); };
  if (const auto* gather = std::get_if<ops::Gather>(&node.op))
    return extents(gather->axis, gather->in_range ? 0 : 1);
  if (const auto* gather = std::get_if<ops::GatherElements>(&node.op))
    return extents(gather->axis, gather->in_range ? 0 : 1);
  if (const auto* scatter = std::get_if<ops::ScatterElements>(&node.op)) return extents(scatter->axis, 1);
  if (const auto* gather = std::get_if<ops::GatherND>(&node.op)) return extents(gather->batch_axes, tuple());
  return is_any_of<ops::ScatterND>(node.op) ? extents(0, tuple()) : Sizes();
}

/// Collects vectors of int64 for the host to check.
struct Watcher {
  Graph& graph;
  std::vector<ValueId> parts;
  std::vector<IndexCheck> checks;
  std::set<std::tuple<ValueId, size_t, std::string>> seen;

  void watch(const Node& gather, size_t place, const Sizes& extents) {
    ValueId indices = gather.inputs[1];
    const Size among = graph.type(indices).sizes().product();
    while (extents.size() == 1 && graph.value(indices).producer >= 0 &&
           is_any_of<ops::Broadcast>(graph.nodes()[graph.value(indices).producer].op))
      indices = graph.nodes()[graph.value(indices).producer].inputs[0];
    if (!seen.emplace(indices, place, extents[place].text()).second) return;
    const auto add = [&](Op op, ValueId input) {
      return graph.add_node(std::move(op), {input}, gather.layers)[0];
    };
    const auto keep = [&](ValueId part) {
      const Size count = graph.type(part).sizes().product();
      parts.push_back(add(ops::Cast{DType::Int64}, add(ops::Reshape{{count}}, part)));
      checks.push_back({gather.layers.empty() ? Layer{"", op_name(gather.op)} : gather.layers.front(), count,
                        extents[place], among});
    };
    Sizes shape = graph.type(indices).sizes();
    if (extents.size() > 1) {
      std::vector<int64_t> starts(shape.size());
      starts.back() = static_cast<int64_t>(place);
      shape.back() = 1;
      indices = add(ops::Slice{starts, std::vector<int64_t>(shape.size(), 1), shape}, indices);
    }
    if (shape.product().most() <= kMostIndicesRead) return keep(indices);
    std::vector<int64_t> axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    for (const auto kind : {ops::ReduceKind::Min, ops::ReduceKind::Max})
      keep(add(ops::Reduce{kind, axes}, indices));
  }
};

}  // namespace

std::vector<int64_t> indexed_extents(const Graph& graph) {
  std::vector<int64_t> extents(graph.values().size());
  const auto narrow = [&](ValueId value, int64_t extent) {
    if (extent > 0 && (extents[value] == 0 || extent < extents[value])) extents[value] = extent;
  };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (const Sizes indexed = indexed_by(graph, *node); indexed.size() == 1 && indexed.is_fixed())
      narrow(node->inputs[1], indexed[0].fixed());
    if (!keeps_indices(node->op)) continue;
    for (const ValueId input : node->inputs) narrow(input, extents[node->outputs[0]]);
  }
  std::vector<int64_t> by_input;
  by_input.reserve(graph.inputs().size());
  for (const Port& input : graph.inputs()) by_input.push_back(extents[input.value]);
  return by_input;
}

std::vector<IndexCheck> watch_computed_indices(Graph& graph, std::span<const int64_t> checked_inputs) {
  const auto valid_for = [](int64_t extent) {
    return IntegerRange{static_cast<double>(-extent), static_cast<double>(extent - 1)};
  };
  std::vector<IntegerRange> input_ranges;
  for (const int64_t extent : checked_inputs)
    input_ranges.push_back(extent > 0 ? valid_for(extent) : te::full_range(DType::Int64));
  const std::vector<IntegerRange> ranges = integer_ranges(graph, input_ranges);

  Watcher watcher{graph};
  // The reference reports its own indices.
  std::vector<Node> gathers;
  std::ranges::copy_if(graph.nodes(), std::back_inserter(gathers), [&](const Node& node) {
    return ir::role_of(graph, node) != ir::Role::Opaque && !indexed_by(graph, node).empty();
  });
  for (const Node& gather : gathers) {
    const Sizes extents = indexed_by(graph, gather);
    for (size_t place = 0; place < extents.size(); ++place) {
      if (!ranges[gather.inputs[1]].within(valid_for(extents[place].least())))
        watcher.watch(gather, place, extents);
    }
  }
  if (watcher.parts.empty()) return {};
  // One output costs a run one read from the device. Its name is longer than any of the model's own.
  size_t longest = 0;
  for (const Port& port : graph.outputs()) longest = std::max(longest, port.name.size());
  const std::string name(longest + 1, '#');
  graph.add_output(name, graph.add_node(ops::Concat{0}, watcher.parts, {{"", "IndexCheck"}})[0]);
  return watcher.checks;
}

}  // namespace tilewright::passes
