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

Map map_over(const Shape& shape, const std::vector<Layout>& layouts,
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
  const AxisGroup rows(shape, {order.begin(), first_column});
  const AxisGroup columns(shape, {first_column, order.end()});
  return {.columns = columns.size(),
          .rows = rows.size(),
          .element =
              [=, element = std::move(element)](const Expr& column, const Expr& row) {
                Coordinates coordinates(shape.size());
                rows.assign(row, coordinates);
                columns.assign(column, coordinates);
                return element(coordinates);
              },
          .line = rows.extents.empty() ? 1 : static_cast<int>(rows.extents.back())};
}

Map as_map(Operands& operands) {
  const Graph& graph = operands.graph();
  const Shape& shape = operands.output_type().shape;
  std::vector<Layout> layouts = {operands.workload().output};
  int64_t element_bytes = 4;
  for (const Node& node : graph.nodes()) {
    element_bytes = std::max(element_bytes, size_of(graph.type(node.outputs[0]).dtype));
    if (role_of(graph, node) != Role::Elementwise) {
      // Its coordinates are needed one by one, so no axes may be joined.
      layouts.push_back({std::vector<int64_t>(shape.size(), 1)});
      continue;
    }
    for (const ValueId input : node.inputs) {
      const TensorType& type = graph.type(input);
      if ((operands.is_input(input) || graph.value(input).constant) && type.shape.size() <= shape.size()) {
        layouts.push_back(broadcast(type.shape, operands.layout_of(input), shape.size()));
      }
    }
  }
  Map map = map_over(shape, layouts, [&operands](const Coordinates& at) { return operands.finish(at); });
  map.element_bytes = static_cast<int>(element_bytes);
  return map;
}

}  // namespace tilewright::ir
