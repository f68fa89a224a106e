#include "ir/map.hpp"

#include <algorithm>

#include "ir/role.hpp"

namespace tilewright::ir {
namespace {

/// The layout of an input as the output sees it through broadcasting.
Layout broadcast(const Shape& from, Layout layout, size_t rank) {
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) layout.strides[axis] = 0;
  }
  layout.strides.insert(layout.strides.begin(), rank - from.size(), 0);
  return layout;
}

}  // namespace

Map map_over(const Sizes& shape, const std::vector<Layout>& layouts,
             std::function<Store(const Coordinates&)> element) {
  const std::vector<int> order = memory_order(shape, layouts[0].strides);
  auto first_column = order.empty() ? order.end() : order.end() - 1;
  for (; first_column != order.begin(); --first_column) {
    const int inner = first_column[0];
    const int outer = first_column[-1];
    const auto joins = [&](const Layout& layout) {
      return layout.image_width == 0 && layout.strides[outer] == layout.strides[inner] * shape[inner];
    };
    if (!std::ranges::all_of(layouts, joins)) break;
  }
  const size_t split = first_column - order.begin();
  Sizes rows, columns;
  for (const int axis : order) (rows.size() < split ? rows : columns).push_back(shape[axis]);
  const auto at = [=, element = std::move(element)](const Expr& column, const Expr& row) {
    const Coordinates outer = unflatten(row, rows), inner = unflatten(column, columns);
    Coordinates coordinates(shape.size());
    for (size_t place = 0; place < order.size(); ++place)
      coordinates[order[place]] = place < split ? outer[place] : inner[place - split];
    return element(coordinates);
  };
  return {.columns = columns.product(),
          .rows = rows.product(),
          .element = at,
          .line = rows.empty() ? 1 : rows.back()};
}

Map as_map(const Instance& instance) {
  Operands& operands = *instance.operands;
  const Graph& graph = operands.graph();
  const Sizes shape = operands.output_type().sizes();
  std::vector<Layout> layouts = {operands.output_layout()};
  int64_t element_bytes = 4;
  for (const Node& node : operands.nodes()) {
    element_bytes = std::max(element_bytes, size_of(graph.type(node.outputs[0]).dtype));
    // Every element of these is found from one index, or from none.
    if (node.inputs.empty() && (shape.size() == 1 || graph.type(node.outputs[0]).sizes().product() == 1))
      continue;
    if (role_of(graph, node) != Role::Elementwise) {
      // Its coordinates are needed one by one, so no axes may be joined.
      layouts.push_back({Sizes(shape.size(), 1)});
      continue;
    }
    for (const ValueId input : node.inputs) {
      const TensorType& type = graph.type(input);
      if ((operands.is_input(input) || graph.value(input).constant) && type.shape.size() <= shape.size()) {
        layouts.push_back(broadcast(type.shape, operands.layout_of(input), shape.size()));
      }
    }
  }
  Map map = map_over(shape, layouts, [instance](Coordinates at) {
    if (instance.operands->spare_channels() > 0) at[1] = instance.operands->existing(at[1]);
    if (instance.form == nullptr) return instance.operands->finish(at);
    Point point;
    for (size_t axis = 0; axis < at.size(); ++axis) point.set(instance.form->axes[axis], at[axis]);
    return instance.finish(point);
  });
  map.columns += operands.spare_channels();
  map.element_bytes = static_cast<int>(element_bytes);
  return map;
}

std::vector<Map> as_maps(const Instance& instance) {
  Operands& operands = *instance.operands;
  if (operands.workload().other_outputs.empty()) return {as_map(instance)};
  std::vector<Map> maps;
  for (size_t position = 0; position < operands.graph().outputs().size(); ++position) {
    operands.turn_to_output(position);
    Map& map = maps.emplace_back(as_map(instance));
    map.element = [&operands, position, element = map.element](const Expr& column, const Expr& row) {
      operands.turn_to_output(position);
      return element(column, row);
    };
  }
  return maps;
}

}  // namespace tilewright::ir
