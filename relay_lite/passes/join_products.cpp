// What joins a 1x1 convolution or a dense layer, beyond the elementwise work after it.
#include <algorithm>

#include "ir/definitions.hpp"
#include "ir/form.hpp"
#include "ir/role.hpp"
#include "relay_lite/passes/joiner.hpp"

namespace tilewright::passes {
namespace {

/// Every tap is written out in the kernel.
constexpr int64_t kMostTaps = 9;
/// Each block of columns works the lhs out again.
constexpr int64_t kMostColumns = 1024;
constexpr size_t kLongestPrologue = 6;
/// The widest window whose lines a kernel holds.
constexpr int64_t kWidestWindow = 7;

/// The node with which a group starts, if it is an anchor of floats with constant weights.
const Node* weighted_anchor(const Joiner& joiner, int index) {
  const Graph& graph = joiner.graph();
  const Node* node = joiner.anchor(index);
  const bool suits = node == &graph.nodes()[joiner.group(index).nodes.front()] &&
                     is_any_of<ops::Conv, ops::MatMul>(node->op) &&
                     graph.type(node->inputs[0]).dtype == DType::Float32 &&
                     graph.value(node->inputs[1]).constant;
  return suits ? node : nullptr;
}

/// The depthwise convolution with which a group starts, or null.
const Node* depthwise_anchor(const Joiner& joiner, int index) {
  const Node* node = weighted_anchor(joiner, index);
  const auto* conv = node == nullptr ? nullptr : std::get_if<ops::Conv>(&node->op);
  if (conv == nullptr) return nullptr;
  const Shape& filter = joiner.graph().type(node->inputs[1]).shape;
  return conv->groups > 1 && filter[1] == 1 && filter[0] == conv->groups ? node : nullptr;
}

bool is_small_depthwise(const Joiner& joiner, int index) {
  const Node* node = depthwise_anchor(joiner, index);
  if (node == nullptr || joiner.group(index).inputs.size() != 1) return false;
  const Shape& filter = joiner.graph().type(node->inputs[1]).shape;
  return element_count(filter) <= kMostTaps * filter[0];
}

/// Whether it slides a small square over whole vectors of an image's channels.
bool suits_expansion(const Graph& graph, const Node& depthwise) {
  const Shape& filter = graph.type(depthwise.inputs[1]).shape;
  const Sizes input = graph.type(depthwise.inputs[0]).sizes();
  const ops::Sliding& sliding = std::get<ops::Conv>(depthwise.op).sliding;
  return filter.size() == 4 && filter[0] % 8 == 0 && filter[2] == filter[3] && filter[2] > 1 &&
         filter[2] <= kWidestWindow && sliding.dilations == std::vector<int64_t>{1, 1} &&
         input[2].most() > 1 && input[3].most() > 1;
}

/// The output channels of a 1x1 convolution. Nothing for any other node.
std::optional<int64_t> pointwise_channels(const Graph& graph, const Node& node) {
  const auto* conv = std::get_if<ops::Conv>(&node.op);
  if (conv == nullptr || conv->groups != 1) return std::nullopt;
  const Shape& filter = graph.type(node.inputs[1]).shape;
  const auto all = [](const Sizes& values, const Size& value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  const bool is_pointwise = element_count(filter) == filter[0] * filter[1] && all(conv->sliding.strides, 1) &&
                            all(conv->sliding.pads_begin, 0) && all(conv->sliding.pads_end, 0);
  return is_pointwise ? std::optional(filter[0]) : std::nullopt;
}

/// The group that makes the lhs of this one's anchor, and nothing else.
std::optional<int> lhs_feeder(const Joiner& joiner, int index, const Node& anchor) {
  const ValueId lhs = anchor.inputs[0];
  const bool is_read_once = joiner.has_only(
      index, [&](const Node& node) { return &node == &anchor || std::ranges::count(node.inputs, lhs) == 0; });
  return is_read_once ? joiner.feeder(lhs, {index}) : std::nullopt;
}

}  // namespace

std::vector<Group> join_separable(const Graph& graph, std::vector<Group> groups, int most_channels) {
  Joiner joiner(graph, std::move(groups));
  return joiner.run([&](int last) -> Joiner::Members {
    const Node* node = weighted_anchor(joiner, last);
    if (node == nullptr || pointwise_channels(graph, *node).value_or(INT64_MAX) > most_channels) return {};
    const std::optional<int> first = lhs_feeder(joiner, last, *node);
    return first && is_small_depthwise(joiner, *first) ? Joiner::Members{*first, last} : Joiner::Members{};
  });
}

std::vector<Group> join_expansions(const Graph& graph, std::vector<Group> groups) {
  Joiner joiner(graph, std::move(groups));
  const auto has_form = [&](const Node& node, ir::FormKind kind) {
    const std::optional<ir::Form> form = ir::form_of(ir::definition_of(graph, node));
    return form && form->kind == kind;
  };
  return joiner.run([&](int last) -> Joiner::Members {
    const Node* depthwise = depthwise_anchor(joiner, last);
    if (depthwise == nullptr || !suits_expansion(graph, *depthwise)) return {};
    const std::optional<int> first = lhs_feeder(joiner, last, *depthwise);
    const Node* pointwise = first ? weighted_anchor(joiner, *first) : nullptr;
    const bool suits = pointwise != nullptr && pointwise_channels(graph, *pointwise) &&
                       has_form(*pointwise, ir::FormKind::Contraction) &&
                       has_form(*depthwise, ir::FormKind::Window) &&
                       graph.type(pointwise->outputs[0]) == graph.type(depthwise->inputs[0]);
    return suits ? Joiner::Members{*first, last} : Joiner::Members{};
  });
}

std::vector<Group> join_prologues(const Graph& graph, std::vector<Group> groups) {
  Joiner joiner(graph, std::move(groups));
  return joiner.run([&](int last) -> Joiner::Members {
    const Node* node = weighted_anchor(joiner, last);
    if (node == nullptr) return {};
    const std::optional<int64_t> columns = is_any_of<ops::MatMul>(node->op)
                                               ? graph.type(node->inputs[1]).shape.back()
                                               : pointwise_channels(graph, *node);
    const std::optional<int> first = lhs_feeder(joiner, last, *node);
    if (!first || !columns || *columns < 2 || *columns > kMostColumns) return {};
    const bool suits = joiner.is_elementwise(*first) &&
                       joiner.group(*first).nodes.size() <= kLongestPrologue &&
                       !joiner.group(*first).inputs.empty();
    return suits ? Joiner::Members{*first, last} : Joiner::Members{};
  });
}

}  // namespace tilewright::passes
