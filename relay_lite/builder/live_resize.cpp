#include "relay_lite/builder/live_resize.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "ops/limits.hpp"

namespace tilewright::build {
namespace {

using ops::UnaryKind;

/// The input position of each of these output elements, by the same steps as resize.cpp takes for fixed
/// extents.
Term source_positions(Term elements, const ResizedAxis& axis, const Size& extent, Coordinates coordinates) {
  GraphBuilder& builder = elements.builder();
  const auto real = [&](const Size& size) { return builder.number(size, DType::Float32); };
  const Term position = cast(elements, DType::Float32);
  const Term scale = axis.scale == 0 ? real(axis.extent) / real(extent) : builder.scalar(axis.scale);
  const Term half_pixel = (position + 0.5) / scale - 0.5;
  switch (coordinates) {
    case Coordinates::HalfPixel: return half_pixel;
    case Coordinates::HalfPixelSymmetric: return half_pixel + (real(extent) - real(axis.extent) / scale) / 2;
    case Coordinates::PytorchHalfPixel: return half_pixel * real(is_positive(axis.extent - 1));
    case Coordinates::AlignCorners: return position * real(extent - 1) / real(max(axis.extent - 1, 1));
    case Coordinates::Asymmetric: return position / scale;
    case Coordinates::TfHalfPixel: return (position + 0.5) / scale;
    case Coordinates::Crop: break;
  }
  throw InputError("an axis that has a range cannot be cropped as it is resized");
}

Term rounded(Term position, Rounding rounding) {
  const bool rises = rounding == Rounding::HalfDown || rounding == Rounding::Ceil;
  const double shift = rounding == Rounding::HalfDown ? -0.5 : rounding == Rounding::HalfUp ? 0.5 : 0;
  return unary(rises ? UnaryKind::Ceil : UnaryKind::Floor, position + shift);
}

Term filter_weights(const Resizing& how, Term distance) {
  if (how.interpolation == Interpolation::Linear) return relu(1 - distance);
  const double a = how.cubic_coefficient;
  return select(less_equal(distance, 1), (distance * (a + 2) - (a + 3)) * distance * distance + 1,
                select(less(distance, 2), (((distance - 5) * distance + 8) * distance - 4) * a, 0));
}

/// Whether each input element simply comes `axis.scale` times.
bool repeats_elements(const ResizedAxis& axis, const Size& extent, const Resizing& how) {
  const bool rounds = how.rounding == Rounding::HalfDown || how.rounding == Rounding::HalfUp;
  const bool floors =
      how.coordinates == Coordinates::Asymmetric || how.coordinates == Coordinates::TfHalfPixel;
  const bool centres =
      how.coordinates == Coordinates::HalfPixel || how.coordinates == Coordinates::PytorchHalfPixel;
  return axis.scale >= 1 && axis.scale == std::floor(axis.scale) &&
         axis.extent == extent * static_cast<int64_t>(axis.scale) &&
         ((floors && how.rounding == Rounding::Floor) || (centres && rounds));
}

}  // namespace

Term resize_live_axis(Term x, ResizedAxis axis, const Resizing& how) {
  GraphBuilder& builder = x.builder();
  const Size extent = x.size(axis.axis);
  if (const Size ratio = axis.extent / extent;
      axis.scale == 0 && ratio.is_fixed() && ratio * extent == axis.extent)
    axis.scale = static_cast<double>(ratio.fixed());
  if (axis.extent == extent && axis.scale == 1 && axis.start == 0 && axis.end == 1) return x;
  if (extent.least() < 1 || axis.extent.most() < 1 || !(axis.scale >= 0 && axis.scale < 1e10))
    throw InputError("cannot resize an extent of {} to {}", to_string(extent), to_string(axis.extent));
  const auto clamped = [&](Term whole) {
    return clip(cast(whole, DType::Int32), 0, builder.number(extent - 1, DType::Int32));
  };
  if (how.interpolation == Interpolation::Nearest) {
    const Term positions = source_positions(iota(builder, axis.extent), axis, extent, how.coordinates);
    return builder.add(ops::Gather{axis.axis, true},
                       {x, repeats_elements(axis, extent, how) ? iota(builder, axis.extent) / axis.scale
                                                               : clamped(rounded(positions, how.rounding))});
  }

  // The widest filter that any size needs. Its outer taps have no weight at the others.
  const double least_scale = axis.scale != 0
                                 ? axis.scale
                                 : static_cast<double>(std::max<int64_t>(axis.extent.least(), 1)) /
                                       static_cast<double>(extent.most());
  const double radius = std::ceil((how.interpolation == Interpolation::Linear ? 1 : 2) /
                                  (how.antialias ? std::min(least_scale, 1.0) : 1));
  check_table_entries(2 * radius * static_cast<double>(axis.extent.most()));
  // Each table is worked out by itself and as one list, so that it is one kernel.
  const auto taps = static_cast<int64_t>(2 * radius);
  const auto entries = [&] {
    const Term entry = iota(builder, axis.extent * taps, DType::Int32),
               element = entry / static_cast<double>(taps);
    const Term position = source_positions(element, axis, extent, how.coordinates);
    return std::pair(
        position,
        floor(position) + (cast(entry - element * static_cast<double>(taps), DType::Float32) - (radius - 1)));
  };
  const auto [position, sources] = entries();
  Term distances = abs(sources - position);
  if (how.antialias)
    distances = distances * minimum(axis.scale != 0 ? builder.scalar(axis.scale)
                                                    : builder.number(axis.extent, DType::Float32) /
                                                          builder.number(extent, DType::Float32),
                                    1);
  Term weights = filter_weights(how, distances);
  if (how.exclude_outside)
    weights = select(equal(cast(clamped(sources), DType::Float32), sources), weights, 0);
  weights = reshape(weights, {axis.extent, taps});
  if (how.exclude_outside || how.antialias) weights = weights / maximum(sum(weights, {1}), 1e-30);
  return builder.add(ops::Resample{axis.axis},
                     {x, reshape(clamped(entries().second), {axis.extent, taps}), cast(weights, x.dtype())});
}

Size scaled_extent(const Size& extent, double scale) {
  constexpr int64_t kMostTried = 1 << 22, kLargestDenominator = 1 << 12;
  const auto scaled = [&](int64_t value) {
    return std::floor(static_cast<float>(value) * static_cast<float>(scale));
  };
  if (!(scaled(extent.most()) >= 0 && scaled(extent.most()) < static_cast<float>(kMaxTensorElements)))
    throw InputError("an extent cannot be {}", scaled(extent.most()));
  if (extent.is_fixed()) return static_cast<int64_t>(scaled(extent.fixed()));
  // A fraction near the scale serves if it gives the same all through the range.
  const int64_t least = std::max<int64_t>(extent.least(), 0), most = extent.most();
  for (int64_t denominator = 1; denominator <= kLargestDenominator && most - least < kMostTried;
       ++denominator) {
    const int64_t numerator = std::llround(scale * static_cast<double>(denominator));
    int64_t value = most;
    while (value >= least && value * numerator / denominator == static_cast<int64_t>(scaled(value))) --value;
    if (value < least) return extent * numerator / denominator;
  }
  throw InputError(
      "no fraction gives the scale {} over the extents {}: export the model with sizes in place of scales",
      scale, to_string(extent));
}

}  // namespace tilewright::build
