// What joins a 1x1 convolution or a dense layer, beyond the elementwise work after it.
#include <algorithm>

#include "ir/definitions.hpp"
#include "ir/form.hpp"
#include "ir/narrow_constants.hpp"
#include "ir/role.hpp"
#include "ir/rows.hpp"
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

/// The group's only anchor, if it may multiply one row and its lhs comes from another group.
const Node* product_of_a_row(const Joiner& joiner, int index) {
  const Graph& graph = joiner.graph();
  const Node* node = joiner.anchor(index);
  if (node == nullptr || !may_multiply_one_row(graph, *node)) return nullptr;
  const bool is_alone = joiner.has_only(index, [&](const Node& other) {
    return &other == node ||
           (other.outputs[0] != node->inputs[0] && ir::role_of(graph, other) != ir::Role::Anchor);
  });
  return is_alone ? node : nullptr;
}

bool is_norm(const Joiner& joiner, int index) {
  const Graph own = graph_of(joiner.graph(), joiner.group(index));
  const bool is_arithmetic = joiner.has_only(index, [&](const Node& node) {
    return ir::reduces_rows(node.op) || ir::role_of(joiner.graph(), node) != ir::Role::Anchor;
  });
  return is_arithmetic && ir::is_made_by_rows(own, own.outputs()[0].value);
}

/// The product with the norm that `feeder` is, or that it flattens the rows of, as exporters do.
Joiner::Members with_norm(const Joiner& joiner, int feeder, int product) {
  Joiner::Members members = {feeder, product};
  const Node& maker = joiner.graph().nodes()[joiner.group(feeder).nodes.back()];
  const std::optional<int> norm =
      ir::regroups_rows(joiner.graph(), maker) ? joiner.feeder(maker.inputs[0], members) : feeder;
  if (!norm || !is_norm(joiner, *norm)) return {};
  members.insert(*norm);
  return members;
}

}  // namespace

bool may_multiply_one_row(const Graph& graph, const Node& node) {
  if (!is_any_of<ops::MatMul>(node.op) || ir::role_of(graph, node) != ir::Role::Anchor) return false;
  const TensorType &lhs = graph.type(node.inputs[0]), &rhs = graph.type(node.inputs[1]);
  const bool has_weights = graph.value(node.inputs[1]).constant || ir::narrow_constant(graph, node.inputs[1]);
  return has_weights && lhs.dtype == DType::Float32 && lhs.shape.back() > 1 && rhs.shape.back() > 1 &&
         element_count(rhs.shape) == lhs.shape.back() * rhs.shape.back() &&
         lhs.sizes().product().least() <= lhs.shape.back();
}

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
  const auto is_short = [&](int index) {
    return joiner.is_elementwise(index) && joiner.group(index).nodes.size() <= kLongestPrologue &&
           !joiner.group(index).inputs.empty();
  };
  return joiner.run([&](int last) -> Joiner::Members {
    if (const Node* node = product_of_a_row(joiner, last)) {
      const std::optional<int> first = lhs_feeder(joiner, last, *node);
      if (!first) return {};
      return is_short(*first) ? Joiner::Members{*first, last} : with_norm(joiner, *first, last);
    }
    const Node* node = weighted_anchor(joiner, last);
    if (node == nullptr) return {};
    const std::optional<int64_t> columns = is_any_of<ops::MatMul>(node->op)
                                               ? graph.type(node->inputs[1]).shape.back()
                                               : pointwise_channels(graph, *node);
    const std::optional<int> first = lhs_feeder(joiner, last, *node);
    if (!first || !columns || *columns < 2 || *columns > kMostColumns) return {};
    return is_short(*first) ? Joiner::Members{*first, last} : Joiner::Members{};
  });
}

}  // namespace tilewright::passes
