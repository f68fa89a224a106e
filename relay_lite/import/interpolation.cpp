#include "relay_lite/import/interpolation.hpp"

namespace tilewright::importers {
namespace {

Tap tap_at(Term position, Term weight, int64_t extent, Border border) {
  return {clamped_index(position, extent), weight,
          border == Border::Zeros ? less_equal(0, position) & less(position, static_cast<double>(extent))
                                  : Term()};
}

Term reflected(Term position, int64_t extent, bool align_corners) {
  const double low = align_corners ? 0 : -0.5;
  const auto span = static_cast<double>(align_corners ? extent - 1 : extent);
  if (span == 0) return position * 0;
  return span + low - abs(binary(ops::BinaryKind::Mod, position - low, 2 * span) - span);
}

Taps axis_taps(Term position, int64_t extent, Interpolation interpolation, Border border,
               bool align_corners) {
  const auto tap = [&](Term at, Term weight) {
    return tap_at(border == Border::Reflect ? reflected(at, extent, align_corners) : at, weight, extent,
                  border);
  };
  if (interpolation == Interpolation::Nearest) {
    if (border == Border::Reflect) position = reflected(position, extent, align_corners);
    return {tap_at(unary(ops::UnaryKind::Round, position), position.builder().scalar(1, position.dtype()),
                   extent, border)};
  }
  const Term left = floor(position);
  const Term t = position - left;
  if (interpolation == Interpolation::Linear) return {tap(left, 1 - t), tap(left + 1, t)};
  // Keys' cubic with a = -0.75.
  const auto near = [](Term distance) { return (distance * 1.25 - 2.25) * distance * distance + 1; };
  const auto far = [](Term distance) { return (((distance - 5) * distance + 8) * distance - 4) * -0.75; };
  return {tap(left - 1, far(t + 1)), tap(left, near(t)), tap(left + 1, near(1 - t)),
          tap(left + 2, far(2 - t))};
}

/// From [N, C, spatial...] to [N, C, pixels].
Term flatten_image(Term x) {
  int64_t pixels = 1;
  for (int64_t axis = 2; axis < x.rank(); ++axis) pixels *= x.extent(axis);
  return reshape_axes(x, 2, x.rank(), {pixels});
}

}  // namespace

Term clamped_index(Term position, int64_t extent) {
  // Clamping after the cast also catches NaN.
  return clip(cast(position, DType::Int32), 0, static_cast<double>(extent - 1));
}

Taps combined(const Taps& outer, const Taps& inner, int64_t inner_extent) {
  Taps taps;
  for (const Tap& first : outer) {
    for (const Tap& second : inner)
      taps.push_back({first.index * static_cast<double>(inner_extent) + second.index,
                      first.weight * second.weight,
                      first.inside && second.inside ? first.inside & second.inside : Term()});
  }
  return taps;
}

Term weighted(Term elements, const Tap& tap, int64_t trailing) {
  const auto placed = [&](Term term) { return align(term, 0, term.rank() + trailing); };
  // A weight of zero would not do: the element may be infinite.
  return tap.inside ? select(placed(tap.inside), elements * placed(tap.weight), 0)
                    : elements * placed(tap.weight);
}

Term sample(Term x, const Terms& positions, Interpolation interpolation, Border border, bool align_corners) {
  if (positions.empty() || positions.size() > 3 || std::ssize(positions) != x.rank() - 2)
    throw InputError("{} coordinates do not suit {}", positions.size(), to_string(x.type()));
  Taps taps;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Taps own = axis_taps(positions[axis - 2], x.extent(axis), interpolation, border, align_corners);
    taps = taps.empty() ? own : combined(taps, own, x.extent(axis));
  }
  const Term planes = cast(flatten_image(x), positions[0].dtype());
  Term total;
  for (const Tap& tap : taps) {
    const Term part = weighted(gather_elements(planes, broadcast(tap.index, {x.extent(1), 1}), 2), tap);
    total = total ? total + part : part;
  }
  return cast(total, x.dtype());
}

}  // namespace tilewright::importers
