// A copy of all that a contraction's lhs reads, padding included.
#pragma once

#include "ir/instance.hpp"
#include "ir/map.hpp"

namespace tilewright::ir {

struct Staging {
  /// The copy keeps the source's order in memory. With `packed`, the depth comes innermost, and is filled up
  /// to a multiple of `unit`.
  Staging(const Instance& instance, bool packed, int unit = 1);

  /// Where an element of the copy comes from, and where the lhs finds the one for a point of the form.
  Coordinates place_of(const Coordinates& at) const;
  Coordinates coordinates_at(const Point& point) const;
  /// `element` also gets whether its place is inside the source. That never differs within a vector, unless
  /// the padding is live or wide.
  Map map(const std::function<Store(const Coordinates& at, const Expr& inside)>& element) const;

  Instance instance;
  Axes indices;
  Sizes origin, shape;
  Layout layout;
  Size elements = 1;
};

}  // namespace tilewright::ir
