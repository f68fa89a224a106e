#include "schedules/custom/footprint.hpp"

#include <algorithm>
#include <optional>

#include "ops/limits.hpp"

namespace tilewright::schedules::custom {
namespace {

using namespace Halide::Internal;
using Halide::Expr;

/// From `low` to `low + width`.
struct Span {
  Expr low;
  int64_t width = 0;
};
using MaybeSpan = std::optional<Span>;

class SpanFinder {
 public:
  explicit SpanFinder(const std::map<std::string, int>& varying) {
    for (const auto& [name, extent] : varying) extents_.push(name, extent);
  }

  MaybeSpan of(const Expr& index) const {
    if (!expr_uses_vars(index, extents_)) return Span{index};
    const MaybeSpan span = of_varying(index);
    return span && span->width < kMaxTensorElements / 2 ? span : std::nullopt;
  }

 private:
  template <typename Combine>
  MaybeSpan of_both(const Expr& a, const Expr& b, const Combine& combine) const {
    const MaybeSpan left = of(a);
    const MaybeSpan right = left ? of(b) : std::nullopt;
    return right ? combine(*left, *right) : MaybeSpan();
  }

  static MaybeSpan product(const Span& a, const Span& b) {
    const Span& moving = a.width > 0 ? a : b;
    const Span& fixed = a.width > 0 ? b : a;
    const std::optional<int64_t> factor = as_const_int(fixed.low);
    if (fixed.width > 0 || !factor) return std::nullopt;
    const Expr end = *factor < 0 ? moving.low + static_cast<int>(moving.width) : moving.low;
    return Span{end * fixed.low, moving.width * std::abs(*factor)};
  }

  static MaybeSpan least(const Span& a, const Span& b) {
    const Expr low = Halide::min(a.low, b.low);
    // The last block of a split, moved back.
    if (const auto room = b.width == 0 ? as_const_int(simplify(b.low - a.low)) : std::nullopt)
      return Span{low, std::clamp<int64_t>(*room, 0, a.width)};
    return Span{low, std::max(a.width, b.width)};
  }

  MaybeSpan of_varying(const Expr& index) const {
    if (const auto* counter = index.as<Variable>()) return Span{0, extents_.get(counter->name) - 1};
    if (const auto* op = index.as<Add>())
      return of_both(op->a, op->b,
                     [](const Span& a, const Span& b) { return Span{a.low + b.low, a.width + b.width}; });
    if (const auto* op = index.as<Sub>()) {
      return of_both(op->a, op->b, [](const Span& a, const Span& b) {
        return Span{a.low - b.low - static_cast<int>(b.width), a.width + b.width};
      });
    }
    if (const auto* op = index.as<Mul>()) return of_both(op->a, op->b, product);
    if (const auto* op = index.as<Min>()) return of_both(op->a, op->b, least);
    if (const auto* op = index.as<Max>()) {
      return of_both(op->a, op->b, [](const Span& a, const Span& b) {
        return Span{Halide::max(a.low, b.low), std::max(a.width, b.width)};
      });
    }
    if (const auto* op = index.as<Div>(); op != nullptr && is_positive_const(op->b)) {
      const MaybeSpan a = of(op->a);
      if (a) return Span{a->low / op->b, ir::ceil_div(a->width, as_const_int(op->b).value_or(1))};
    }
    if (const auto* op = index.as<Mod>(); op != nullptr && is_positive_const(op->b))
      return Span{0, as_const_int(op->b).value_or(1) - 1};
    return std::nullopt;
  }

  Scope<int> extents_;
};

/// A box that is moved inside the tensor holds the clamped indices as well, and without their clamps
/// neighbouring reads are a constant apart.
Expr without_clamps(const Expr& index, int64_t extent) {
  if (const auto* op = index.as<Max>(); op != nullptr && is_const_zero(op->b))
    return without_clamps(op->a, extent);
  if (const auto* op = index.as<Min>(); op != nullptr && is_const(op->b, extent - 1))
    return without_clamps(op->a, extent);
  return index;
}

MaybeSpan united(const Span& a, const Span& b) {
  const std::optional<int64_t> gap = as_const_int(simplify(b.low - a.low));
  if (!gap) return std::nullopt;
  return Span{*gap < 0 ? b.low : a.low, std::max(a.width, *gap + b.width) - std::min<int64_t>(*gap, 0)};
}

}  // namespace

Box footprint(const std::vector<ir::Coordinates>& reads, const std::map<std::string, int>& varying,
              const Shape& shape, const Box& limit) {
  const SpanFinder finder(varying);
  Box box = limit;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    MaybeSpan all;
    for (const ir::Coordinates& read : reads) {
      const MaybeSpan span = finder.of(without_clamps(read[axis], shape[axis]));
      all = all && span ? united(*all, *span) : span;
      if (!all) break;
    }
    if (!all || all->width + 1 >= limit.extents[axis]) continue;
    box.extents[axis] = all->width + 1;
    const int room = static_cast<int>(limit.extents[axis] - box.extents[axis]);
    box.first[axis] = limit.first[axis] + Halide::clamp(all->low - limit.first[axis], 0, room);
  }
  return box;
}

}  // namespace tilewright::schedules::custom
