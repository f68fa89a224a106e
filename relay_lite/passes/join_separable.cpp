#include <algorithm>
#include <map>

#include "ir/role.hpp"
#include "relay_lite/passes/fusion.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// Every tap is written out in the kernel.
constexpr int64_t kMostTaps = 9;

/// The convolution with which the group starts, if it is one of floats with constant weights.
const ops::Conv* leading_convolution(const Graph& graph, const Group& group, ir::Role role) {
  const Node& node = graph.nodes()[group.nodes.front()];
  const auto* conv = std::get_if<ops::Conv>(&node.op);
  const bool suits = conv != nullptr && ir::role_of(graph, node) == role &&
                     graph.type(node.inputs[0]).dtype == DType::Float32 &&
                     graph.value(node.inputs[1]).constant;
  return suits ? conv : nullptr;
}

const Shape& filter_of(const Graph& graph, const Group& group) {
  return graph.type(graph.nodes()[group.nodes.front()].inputs[1]).shape;
}

bool is_small_depthwise(const Graph& graph, const Group& group) {
  const ops::Conv* conv = leading_convolution(graph, group, ir::Role::Window);
  if (conv == nullptr || group.inputs.size() != 1) return false;
  const Shape& filter = filter_of(graph, group);
  return filter[0] == conv->groups && element_count(filter) <= kMostTaps * filter[0];
}

bool is_pointwise(const Graph& graph, const Group& group) {
  const ops::Conv* conv = leading_convolution(graph, group, ir::Role::Contraction);
  if (conv == nullptr || conv->groups != 1) return false;
  const Shape& filter = filter_of(graph, group);
  const auto all = [](const std::vector<int64_t>& values, int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  return element_count(filter) == filter[0] * filter[1] && all(conv->sliding.strides, 1) &&
         all(conv->sliding.pads_begin, 0) && all(conv->sliding.pads_end, 0);
}

/// At least as many as its kernel takes.
size_t arguments_of(const Graph& graph, const Group& group) {
  size_t count = group.inputs.size();
  for (const int node : group.nodes) {
    count += std::ranges::count_if(graph.nodes()[node].inputs, [&](ValueId input) {
      return graph.value(input).constant && graph.value(input).constant->size() > 1;
    });
  }
  return count;
}

}  // namespace

std::vector<Group> join_separable(const Graph& graph, std::vector<Group> groups) {
  const std::vector<std::vector<int>> readers = readers_of(graph);
  std::map<ValueId, Group*> depthwise_of;
  for (Group& group : groups) {
    if (is_small_depthwise(graph, group)) {
      const ValueId output = graph.nodes()[group.nodes.back()].outputs[0];
      if (readers[output].size() == 1) depthwise_of[output] = &group;
    }
    if (!is_pointwise(graph, group)) continue;
    const auto found = depthwise_of.find(graph.nodes()[group.nodes.front()].inputs[0]);
    if (found == depthwise_of.end()) continue;
    Group& first = *found->second;
    if (arguments_of(graph, first) + arguments_of(graph, group) > kMostArguments) continue;
    group.nodes.insert(group.nodes.begin(), first.nodes.begin(), first.nodes.end());
    std::erase_if(group.inputs,
                  [&](ValueId input) { return input == found->first || input == first.inputs[0]; });
    group.inputs.insert(group.inputs.begin(), first.inputs[0]);
    first.nodes.clear();
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
  return groups;
}

}  // namespace tilewright::passes
