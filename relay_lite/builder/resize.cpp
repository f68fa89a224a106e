// Turns each interpolation and coordinate mode into the tables of a Gather or a Resample.
#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/builder/live_resize.hpp"

namespace tilewright::build {
namespace {

/// The input position of output element `index`. Single precision, as in the formats' own runtimes: where a
/// position is meant to be whole, rounding decides which neighbour is the nearest.
double source_position(const ResizedAxis& axis, Coordinates coordinates, int64_t input_extent,
                       int64_t index) {
  const auto position = static_cast<float>(index);
  const auto scale = static_cast<float>(axis.scale);
  const auto last_input = static_cast<float>(input_extent - 1);
  const auto last_output = static_cast<float>(axis.extent.fixed() - 1);
  const float half_pixel = (position + 0.5F) / scale - 0.5F;
  switch (coordinates) {
    case Coordinates::HalfPixel: return half_pixel;
    case Coordinates::HalfPixelSymmetric:
      return half_pixel + (last_input + 1 - (last_output + 1) / scale) / 2;
    case Coordinates::PytorchHalfPixel: return axis.extent != 1 ? half_pixel : 0;
    case Coordinates::AlignCorners: return axis.extent != 1 ? position * last_input / last_output : 0;
    case Coordinates::Asymmetric: return position / scale;
    case Coordinates::TfHalfPixel: return (position + 0.5F) / scale;
    case Coordinates::Crop: break;
  }
  return (axis.start +
          (axis.end - axis.start) * (axis.extent != 1 ? static_cast<double>(index) / last_output : 0.5)) *
         last_input;
}

double rounded(double position, Rounding rounding) {
  switch (rounding) {
    case Rounding::HalfDown: return std::ceil(position - 0.5);
    case Rounding::HalfUp: return std::floor(position + 0.5);
    case Rounding::Floor: return std::floor(position);
    default: return std::ceil(position);
  }
}

/// The triangle, or Keys' cubic, at a non-negative distance.
double filter_weight(const Resizing& how, double distance) {
  if (how.interpolation == Interpolation::Linear) return std::max(1 - distance, 0.0);
  const double a = how.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

int32_t clamped(double position, int64_t extent) {
  return static_cast<int32_t>(std::clamp(position, 0.0, static_cast<double>(extent - 1)));
}

Term take_nearest(Term x, int64_t axis, const std::vector<double>& positions, Rounding rounding) {
  const int64_t extent = x.extent(axis);
  std::vector<int32_t> indices(positions.size());
  std::ranges::transform(positions, indices.begin(),
                         [&](double position) { return clamped(rounded(position, rounding), extent); });
  return gather(x, x.builder().table(Tensor::from({std::ssize(indices)}, indices)), axis);
}

Term interpolate(Term x, const ResizedAxis& axis, const std::vector<double>& positions, const Resizing& how) {
  const int64_t extent = x.extent(axis.axis);
  const double narrowing = how.antialias ? std::min(axis.scale, 1.0) : 1;
  const double radius = std::ceil((how.interpolation == Interpolation::Linear ? 1 : 2) / narrowing);
  check_table_entries(2 * radius * static_cast<double>(axis.extent.fixed()));
  const auto taps = static_cast<int64_t>(2 * radius);
  std::vector<int32_t> indices;
  std::vector<double> weights;
  for (const double position : positions) {
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double source = std::floor(position) - radius + 1 + static_cast<double>(tap);
      indices.push_back(clamped(source, extent));
      const bool excluded = how.exclude_outside && indices.back() != source;
      total +=
          weights.emplace_back(excluded ? 0 : filter_weight(how, std::abs(source - position) * narrowing));
    }
    for (double& weight : std::span(weights).last(taps)) weight = total == 0 ? 0 : weight / total;
  }
  GraphBuilder& builder = x.builder();
  return builder.add(ops::Resample{axis.axis},
                     {x, builder.table(Tensor::from({axis.extent.fixed(), taps}, indices)),
                      builder.table(Tensor::from({axis.extent.fixed(), taps}, weights).cast(x.dtype()))});
}

}  // namespace

Term resize(Term x, const std::vector<ResizedAxis>& axes, const Resizing& how) {
  const DType dtype = x.dtype();
  const bool nearest = how.interpolation == Interpolation::Nearest;
  if (!nearest && !is_float(dtype)) {
    const Term exact = resize(cast(x, DType::Float32), axes, how);
    return cast(how.antialias ? unary(ops::UnaryKind::Round, exact) : exact, dtype);
  }
  Term inside;
  for (ResizedAxis axis : axes) {
    axis.axis = x.axis(axis.axis);
    if (x.size(axis.axis).is_live() || axis.extent.is_live()) {
      x = resize_live_axis(x, axis, how);
      continue;
    }
    const int64_t extent = x.extent(axis.axis);
    if (axis.scale == 0) axis.scale = static_cast<double>(axis.extent.fixed()) / static_cast<double>(extent);
    if (extent == axis.extent && axis.scale == 1 && axis.start == 0 && axis.end == 1) continue;
    if (extent == 0 || axis.extent.fixed() < 1 || !(axis.scale > 1e-10 && axis.scale < 1e10) ||
        !std::isfinite(axis.start + axis.end))
      throw InputError("cannot resize an extent of {} to {} with a scale of {}", extent, axis.extent.fixed(),
                       axis.scale);
    check_table_entries(static_cast<double>(axis.extent.fixed()));
    std::vector<double> positions(axis.extent.fixed());
    std::vector<bool> within(axis.extent.fixed());
    for (int64_t index = 0; index < axis.extent.fixed(); ++index) {
      positions[index] = source_position(axis, how.coordinates, extent, index);
      within[index] = positions[index] >= 0 && positions[index] <= static_cast<double>(extent - 1);
    }
    x = nearest ? take_nearest(x, axis.axis, positions, how.rounding) : interpolate(x, axis, positions, how);
    if (how.coordinates == Coordinates::Crop) {
      const Term flags =
          align(x.builder().table(Tensor::from({axis.extent.fixed()}, within)), axis.axis, x.rank());
      inside = inside ? inside & flags : flags;
    }
  }
  return inside ? select(inside, x, how.outside) : x;
}

}  // namespace tilewright::build
