#include "relay_lite/passes/layouts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/role.hpp"

namespace tilewright::passes {
namespace {

/// Each run of input axes that becomes a run of output axes must step through memory as one axis would.
std::optional<Layout> reshaped(const Shape& from, const Layout& layout, const Shape& to) {
  Layout result = layout;
  result.strides.assign(to.size(), 0);
  int source = static_cast<int>(from.size());
  int64_t stride = 0;
  // Elements of the current run that no output axis has taken yet.
  int64_t left = 1;
  for (int axis = static_cast<int>(to.size()) - 1; axis >= 0; --axis) {
    while (left % to[axis] != 0) {
      if (from[--source] == 1) continue;
      if (left == 1) stride = layout.strides[source];
      if (layout.strides[source] != stride * left) return std::nullopt;
      left *= from[source];
    }
    result.strides[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

/// Axes that do not move through memory keep their place.
std::vector<int> order_of(const Shape& shape, const Layout& layout) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> places;
  std::ranges::copy_if(order, std::back_inserter(places),
                       [&](int axis) { return shape[axis] > 1 && layout.strides[axis] > 0; });
  std::vector<int> sorted = places;
  std::ranges::stable_sort(sorted, std::greater{}, [&](int axis) { return layout.strides[axis]; });
  for (size_t index = 0; index < places.size(); ++index) order[places[index]] = sorted[index];
  return order;
}

}  // namespace

std::optional<Layout> view_through(const Op& op, const Shape& input, const Layout& layout,
                                   const Shape& output) {
  if (std::holds_alternative<ops::Reshape>(op)) return reshaped(input, layout, output);
  Layout result = layout;
  if (const auto* transpose = std::get_if<ops::Transpose>(&op)) {
    for (size_t axis = 0; axis < input.size(); ++axis)
      result.strides[axis] = layout.strides[transpose->permutation[axis]];
  } else if (const auto* slice = std::get_if<ops::Slice>(&op)) {
    for (size_t axis = 0; axis < input.size(); ++axis) {
      result.offset += slice->starts[axis] * layout.strides[axis];
      if (output[axis] > 1) result.strides[axis] *= slice->steps[axis];
    }
  } else {
    for (size_t axis = 0; axis < input.size(); ++axis) {
      if (input[axis] == 1) result.strides[axis] = 0;
    }
    result.strides.insert(result.strides.begin(), output.size() - input.size(), 0);
  }
  return result;
}

bool slides_window(const Op& op) { return is_any_of<ops::Conv, ops::ConvTranspose, ops::Pool>(op); }

namespace {

/// Whether the kernel joins parts whose channels are too few to fill a vector. Copying those to
/// channels-last would cost more than a convolution gains from it.
bool joins_thin_parts(const Graph& graph) {
  const Node& node = graph.nodes().back();
  const auto* concat = std::get_if<ops::Concat>(&node.op);
  return concat != nullptr && concat->axis == 1 &&
         std::ranges::all_of(node.inputs, [&](ValueId part) { return graph.type(part).shape[1] < 4; });
}

std::vector<int> choose_order(const Workload& workload, const Target& target, bool feeds_convolution) {
  const Graph& graph = workload.graph;
  const int rank = graph.type(graph.outputs()[0].value).rank();
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  const Node* anchor = ir::find_anchor(graph);
  if (target.opt_level < 2 || (anchor != nullptr && is_any_of<ops::MatMul, ops::Custom>(anchor->op)))
    return order;
  if ((feeds_convolution && !joins_thin_parts(graph)) || (anchor != nullptr && slides_window(anchor->op))) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return order;
  }
  // A Reshape that needs a kernel has nothing to follow.
  if (std::holds_alternative<ops::Reshape>(graph.nodes().back().op)) return order;
  int64_t largest = 0;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const Shape& shape = graph.type(graph.inputs()[index].value).shape;
    if (shape.size() != rank || element_count(shape) <= largest) continue;
    largest = element_count(shape);
    order = order_of(shape, workload.inputs[index]);
  }
  return order;
}

/// Whether the kernel's vectors run along the channels of a 2-D channels-last tensor.
bool writes_pixels(const Graph& graph, const TensorType& type, const std::vector<int>& order) {
  const Node* anchor = ir::find_anchor(graph);
  return type.dtype == DType::Float32 && order == std::vector{0, 2, 3, 1} &&
         (anchor == nullptr || slides_window(anchor->op));
}

int64_t groups_of(const Graph& graph) {
  const Node* anchor = ir::find_anchor(graph);
  if (anchor == nullptr || ir::role_of(graph, *anchor) != ir::Role::Contraction) return 1;
  const auto* conv = std::get_if<ops::Conv>(&anchor->op);
  return conv != nullptr ? conv->groups : std::get<ops::ConvTranspose>(anchor->op).groups;
}

}  // namespace

Arrangement arrange(const Workload& workload, const Target& target, bool feeds_convolution) {
  Arrangement result{choose_order(workload, target, feeds_convolution)};
  const TensorType& type = workload.graph.type(workload.graph.outputs()[0].value);
  if (!target.uses_images() || !writes_pixels(workload.graph, type, result.order)) return result;
  const int64_t width = type.shape[3] * type.shape[1] / 4;
  const int64_t height = type.shape[0] * type.shape[2];
  if (type.shape[1] / groups_of(workload.graph) % 4 != 0) {
    result.note = "its output is a buffer, as its channels do not fill whole texels";
  } else if (width > target.device.image2d_max_width || height > target.device.image2d_max_height) {
    result.note =
        fmt::format("its output is a buffer, as an image of {}x{} texels would pass the device's {}x{}",
                    width, height, target.device.image2d_max_width, target.device.image2d_max_height);
  } else {
    result.image_width = width;
  }
  return result;
}

Layout ordered_layout(const Shape& shape, const std::vector<int>& order, DType storage) {
  Layout layout{std::vector<int64_t>(shape.size()), 0, storage};
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return layout;
}

bool is_plain(const TensorType& type, const Layout& layout) {
  const std::vector<int64_t> dense = dense_strides(type.shape);
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (type.shape[axis] > 1 && layout.strides[axis] != dense[axis]) return false;
  }
  return layout.offset == 0 && layout.storage == type.dtype && layout.image_width == 0;
}

}  // namespace tilewright::passes
