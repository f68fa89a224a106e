#include "ir/staging.hpp"

#include "ops/te/algebra.hpp"

namespace tilewright::ir {

Staging::Staging(const Instance& instance, bool packed, int unit)
    : instance(instance), indices(instance.form->lhs.read->operands), layout{Sizes(indices.size())} {
  for (const te::Expr& index : indices) {
    const auto [low, high] = index->span();
    origin.push_back(low);
    shape.push_back(high + 1 - low);
  }
  const Operands& operands = *instance.operands;
  const ValueId source = instance.source_of(instance.form->lhs.read);
  std::vector<int> order =
      memory_order(operands.graph().type(source).sizes(), operands.layout_of(source).strides);
  if (packed)
    std::ranges::stable_partition(order,
                                  [&](int axis) { return !te::uses(indices[axis], instance.form->depth); });
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides[*axis] = shape[*axis] == 1 ? 0 : elements;
    elements *= round_up(shape[*axis], axis == order.rbegin() ? unit : 1);
  }
}

Coordinates Staging::place_of(const Coordinates& at) const {
  Coordinates place = at;
  for (size_t axis = 0; axis < at.size(); ++axis) place[axis] = affine(at[axis], 1, origin[axis]);
  return place;
}

Coordinates Staging::coordinates_at(const Point& point) const {
  Coordinates at;
  for (const te::Expr& index : indices) at.push_back(translate_index(index, point, -origin[at.size()]));
  return at;
}

Map Staging::map(const std::function<Store(const Coordinates&, const Expr&)>& element) const {
  constexpr int kMostEdges = 16;
  const Layout unjoined{Sizes(shape.size(), 1)};
  const size_t axis = memory_order(shape, layout.strides).back();
  const Size extent = instance.form->lhs.read->source->type.size(axis), before = -origin[axis];
  // A stride may leave the last few unread.
  const Size after = max(shape[axis] - before - extent, 0), inner = shape[axis] - before - after;
  if (!before.is_fixed() || before.fixed() < 0 || before.fixed() + after.most() > kMostEdges ||
      before + after == 0 || inner.least() < 2)
    return map_over(shape, {layout, unjoined}, [*this, element](const Coordinates& at) {
      return element(at, instance.is_inside(place_of(at)));
    });

  Sizes part = shape;
  part[axis] = inner;
  Map map = map_over(part, {layout, unjoined}, [=, *this](Coordinates at) {
    at[axis] = affine(at[axis], 1, before);
    return element(at,
                   instance.is_inside(place_of(at), 0, axis) && instance.is_inside(place_of(at), axis + 1));
  });
  map.edges = static_cast<int>(before.fixed() + after.most());
  part[axis] = std::max(map.edges, 2);
  map.edge = map_over(part, {layout, unjoined}, [=, *this](Coordinates at) {
               at[axis] = Halide::select(at[axis] < before, at[axis], at[axis] + inner);
               Store store = element(at, Halide::Internal::const_false());
               store.guards.push_back(at[axis] < shape[axis]);
               return store;
             }).element;
  return map;
}

}  // namespace tilewright::ir
