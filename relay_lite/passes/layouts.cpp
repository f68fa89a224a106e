#include "relay_lite/passes/layouts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/role.hpp"
#include "schedules/queries.hpp"

namespace tilewright::passes {
namespace {

constexpr int64_t kFewestImageChannels = 3;

bool is_dense(const Sizes& shape, const Layout& layout) {
  const Sizes dense = shape.strides();
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (shape[axis].most() > 1 && layout.strides[axis] != dense[axis]) return false;
  }
  return true;
}

/// Each run of input axes that becomes a run of output axes must step through memory as one axis would.
std::optional<Layout> reshaped(const Sizes& from, const Layout& layout, const Sizes& to) {
  Layout result = layout;
  if (!(from.is_fixed() && to.is_fixed()) && layout.image_width == 0 && is_dense(from, layout)) {
    result.strides = to.strides();
    return result;
  }
  result.strides.assign(to.size(), 0);
  int source = static_cast<int>(from.size());
  Size stride;
  // Elements of the current run that no output axis has taken yet.
  Size left = 1;
  for (int axis = static_cast<int>(to.size()) - 1; axis >= 0; --axis) {
    while (left % to[axis] != 0) {
      if (source == 0) return std::nullopt;
      if (from[--source] == 1) continue;
      if (left == 1) stride = layout.strides[source];
      if (layout.strides[source] != stride * left) return std::nullopt;
      left *= from[source];
    }
    result.strides[axis] = stride;
    stride *= to[axis];
    left = left / to[axis];
  }
  return result;
}

/// Axes that do not move through memory keep their place.
std::vector<int> order_of(const Shape& shape, const Layout& layout) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> places;
  std::ranges::copy_if(order, std::back_inserter(places),
                       [&](int axis) { return shape[axis] > 1 && layout.strides[axis] != 0; });
  std::vector<int> sorted = places;
  std::ranges::stable_sort(sorted, std::greater{}, [&](int axis) { return layout.strides[axis].most(); });
  for (size_t index = 0; index < places.size(); ++index) order[places[index]] = sorted[index];
  return order;
}

}  // namespace

std::optional<Layout> view_through(const Op& op, const Sizes& input, const Layout& layout,
                                   const Sizes& output) {
  std::optional<Layout> viewed =
      std::holds_alternative<ops::Reshape>(op) ? reshaped(input, layout, output) : layout;
  if (!viewed) return viewed;
  Layout& result = *viewed;
  if (const auto* transpose = std::get_if<ops::Transpose>(&op)) {
    for (size_t axis = 0; axis < input.size(); ++axis)
      result.strides[axis] = layout.strides[transpose->permutation[axis]];
  } else if (const auto* slice = std::get_if<ops::Slice>(&op)) {
    for (size_t axis = 0; axis < input.size(); ++axis) {
      result.offset += slice->starts[axis] * layout.strides[axis];
      if (output[axis].most() > 1) result.strides[axis] *= slice->steps[axis];
    }
  } else if (std::holds_alternative<ops::Broadcast>(op)) {
    for (size_t axis = 0; axis < input.size(); ++axis) {
      if (input[axis] == 1) result.strides[axis] = 0;
    }
    result.strides.insert(result.strides.begin(), output.size() - input.size(), 0);
  }
  return result.image_width == 0 || result.is_fixed() ? viewed : std::nullopt;
}

std::optional<int> wanted_innermost(const Graph& graph, const Node& reader, ValueId value,
                                    const Target& target) {
  if (target.opt_level < 2 || ir::role_of(graph, reader) != ir::Role::Anchor) return std::nullopt;
  const std::optional<ir::Form> form = schedules::library_form(graph, reader, target);
  if (!form || form->taps.empty() || !form->lhs.read) return std::nullopt;
  const te::Node& read = *form->lhs.read;
  const size_t axis =
      ir::position_of(read.operands, form->kind == ir::FormKind::Window ? form->column : form->depth);
  const bool is_read =
      reader.inputs[std::ranges::find(form->inputs, read.source) - form->inputs.begin()] == value;
  return is_read && axis < read.operands.size() ? std::optional(static_cast<int>(axis)) : std::nullopt;
}

namespace {

/// Whether the kernel joins parts whose channels are too few to fill a vector. Copying those to
/// channels-last would cost more than a convolution gains from it.
bool joins_thin_parts(const Graph& graph) {
  const Node& node = graph.nodes().back();
  const auto* concat = std::get_if<ops::Concat>(&node.op);
  return concat != nullptr && concat->axis == 1 &&
         std::ranges::all_of(node.inputs, [&](ValueId part) { return graph.type(part).size(1).most() < 4; });
}

std::vector<int> choose_order(const Workload& workload, const Target& target,
                              const std::optional<ir::Form>& form, std::optional<int> wanted) {
  const Graph& graph = workload.graph;
  const int rank = graph.type(graph.outputs()[0].value).rank();
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (target.opt_level < 2 || (!form && ir::find_anchor(graph) != nullptr)) return order;
  if (joins_thin_parts(graph)) wanted.reset();
  if (form && form->column) wanted = static_cast<int>(ir::position_of(form->coordinates, form->column));
  if (wanted) {
    std::rotate(order.begin() + *wanted, order.begin() + *wanted + 1, order.end());
    return order;
  }
  // A Reshape that needs a kernel has nothing to follow.
  if (std::holds_alternative<ops::Reshape>(graph.nodes().back().op)) return order;
  int64_t largest = 0;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const Shape shape = graph.type(graph.inputs()[index].value).largest().shape;
    if (shape.size() != rank || element_count(shape) <= largest) continue;
    largest = element_count(shape);
    order = order_of(shape, workload.inputs[index]);
  }
  return order;
}

}  // namespace

Arrangement in_image_if_possible(const TensorType& type, std::vector<int> order, const Target& target) {
  Arrangement result{std::move(order)};
  if (!target.uses_images() || type.dtype != DType::Float32 || result.order != std::vector{0, 2, 3, 1} ||
      type.shape[1] == kDynamic)
    return result;
  const Shape shape = type.largest().shape;
  const int64_t width = shape[3] * ((shape[1] + 3) / 4), height = shape[0] * shape[2];
  if (type.shape[1] < kFewestImageChannels) {
    result.note = "its output is a buffer, as its channels would leave most of a texel empty";
  } else if (width > target.device.image2d_max_width || height > target.device.image2d_max_height) {
    result.note =
        fmt::format("its output is a buffer, as an image of {}x{} texels would pass the device's {}x{}",
                    width, height, target.device.image2d_max_width, target.device.image2d_max_height);
  } else {
    result.image_width = width;
  }
  return result;
}

Arrangement arrange(const Workload& workload, const Target& target, std::optional<int> wanted) {
  const Node* anchor = target.opt_level >= 2 ? ir::find_anchor(workload.graph) : nullptr;
  const std::optional<ir::Form> form =
      anchor != nullptr ? schedules::library_form(workload.graph, *anchor, target) : std::nullopt;
  std::vector<int> order = choose_order(workload, target, form, wanted);
  // An image is written a texel at a time, so the kernel's vectors must run along the channels.
  if ((anchor != nullptr && !(form && form->column)) ||
      ir::role_of(workload.graph, workload.graph.nodes().back()) == ir::Role::Procedure)
    return {order};
  const TensorType& type = workload.graph.type(workload.graph.outputs()[0].value);
  Arrangement result = in_image_if_possible(type, order, target);
  if (result.image_width == 0 || !form || form->column->extent() % 4 == 0 ||
      form->coordinates[1] == form->column)
    return result;
  return {order, 0, "its output is a buffer, as its groups of channels do not fill whole texels"};
}

Arrangement suited_to_views(Arrangement arrangement, const Graph& graph,
                            const std::vector<const Node*>& views) {
  if (views.empty() || arrangement.order.empty() || arrangement.image_width > 0) return arrangement;
  const TensorType& type = graph.type(views[0]->inputs[0]);
  const auto are_free = [&](const std::vector<int>& order) {
    std::optional<Layout> layout = ordered_layout(type.sizes(), {order}, type.dtype);
    return std::ranges::all_of(views, [&](const Node* view) {
      layout = view_through(view->op, graph.type(view->inputs[0]).sizes(), *layout,
                            graph.type(view->outputs[0]).sizes());
      return layout.has_value();
    });
  };
  constexpr size_t kMostPermutedAxes = 5;
  if (arrangement.order.size() > kMostPermutedAxes + 1 || are_free(arrangement.order)) return arrangement;
  std::vector<int> order = arrangement.order;
  std::sort(order.begin(), order.end() - 1);
  do {
    if (are_free(order)) return {order};
  } while (std::next_permutation(order.begin(), order.end() - 1));
  return arrangement;
}

bool parts_fill_texels(const Graph& graph, const Node& concat) {
  const auto channels = [&](ValueId part) { return graph.type(part).shape[1]; };
  const int64_t axis = std::get<ops::Concat>(concat.op).axis;
  if (std::ranges::any_of(concat.inputs,
                          [&](ValueId part) { return graph.type(part).shape[axis] == kDynamic; }))
    return false;
  return axis != 1 || (channels(concat.inputs.back()) >= kFewestImageChannels &&
                       std::all_of(concat.inputs.begin(), concat.inputs.end() - 1,
                                   [&](ValueId part) { return channels(part) % 4 == 0; }));
}

Layout ordered_layout(const Sizes& shape, const Arrangement& arrangement, DType storage) {
  Layout layout{Sizes(shape.size()), 0, storage, arrangement.image_width};
  Size stride = 1;
  for (auto axis = arrangement.order.rbegin(); axis != arrangement.order.rend(); ++axis) {
    layout.strides[*axis] = stride;
    stride *= layout.image_width > 0 ? Size(shape[*axis].most()) : shape[*axis];
    if (layout.image_width > 0) stride = (stride + 3) / 4 * 4;
  }
  return layout;
}

bool is_plain(const TensorType& type, const Layout& layout) {
  return is_dense(type.sizes(), layout) && layout.offset == 0 && layout.storage == type.dtype &&
         layout.image_width == 0;
}

}  // namespace tilewright::passes
