#include <algorithm>
#include <cmath>

#include "relay_lite/builder/live_resize.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// Exporters stand an empty tensor in for an omitted one.
std::vector<double> fixed_numbers(Term term) {
  return term && term.shape() != Shape{0} ? fixed_value(term).to_doubles() : std::vector<double>();
}

int64_t to_extent(double extent) {
  if (!(extent >= 0 && extent <= kMaxTensorElements)) throw InputError("an extent cannot be {}", extent);
  return static_cast<int64_t>(extent);
}

std::vector<ResizedAxis> by_scales(Term x, const Integers& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size())
    throw InputError("expected {} scales, got {}", axes.size(), scales.size());
  std::vector<ResizedAxis> resized;
  for (size_t index = 0; index < axes.size(); ++index) {
    if (scales[index] == 1 && !x.type().size(x.axis(axes[index])).is_known()) continue;
    if (!(scales[index] > 0)) throw InputError("a scale cannot be {}", scales[index]);
    resized.push_back({axes[index], scaled_extent(x.size(axes[index]), scales[index]), scales[index]});
  }
  return resized;
}

std::vector<ResizedAxis> by_sizes(const Call& call, const Integers& axes) {
  const Term x = call[0];
  // The batch may depend on the data, as long as it is not resized.
  const Sizes sizes = x.type().is_bounded() ? known_sizes(call[3]) : call.builder().sizes_in(call[3]);
  if (sizes.size() != axes.size()) throw InputError("expected {} sizes, got {}", axes.size(), sizes.size());
  std::vector<ResizedAxis> resized;
  for (size_t index = 0; index < axes.size(); ++index) {
    if (!sizes[index].is_known() && x.axis(axes[index]) == 0 && x.shape()[0] == kDynamic && x.rank() > 2)
      continue;
    if (!sizes[index].is_known()) throw InputError("the sizes must not depend on the data");
    resized.push_back({axes[index], sizes[index]});
  }
  const size_t policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || resized.empty()) return resized;
  for (ResizedAxis& axis : resized)
    axis.scale = static_cast<double>(axis.extent.fixed()) / static_cast<double>(x.extent(axis.axis));
  const auto [smallest, largest] = std::ranges::minmax(resized, {}, &ResizedAxis::scale);
  for (ResizedAxis& axis : resized) {
    axis.scale = policy == 1 ? smallest.scale : largest.scale;
    axis.extent = to_extent(std::round(axis.scale * static_cast<double>(x.extent(axis.axis))));
  }
  return resized;
}

/// From opset 19 ONNX aligns corners with the fractional extent, and ONNX Runtime and PyTorch with the whole
/// one.
void refuse_fractional_extents(Term x, const std::vector<ResizedAxis>& axes) {
  for (const ResizedAxis& axis : axes) {
    if (axis.scale == std::floor(axis.scale)) continue;
    const double exact = axis.scale * static_cast<double>(x.extent(axis.axis));
    if (axis.extent.fixed() > 1 && exact > static_cast<double>(axis.extent.fixed()) * (1 + 1e-6))
      throw InputError(
          "runtimes disagree on align_corners when a scale gives the fractional extent {:.6g}: export the "
          "model with sizes in place of scales",
          exact);
  }
}

/// Upsample, and Resize of opset 10.
Outputs convert_upsample(const Call& call) {
  const Term x = call[0];
  std::vector<double> scales = call.has("scales") ? call.numbers("scales") : fixed_numbers(call.optional(1));
  if (call.has("height_scale")) scales = {1, 1, call.number("height_scale"), call.number("width_scale")};
  const bool nearest = call.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  Term y = x;
  for (const ResizedAxis& axis : by_scales(x, axis_range(0, x.rank()), scales)) {
    y = resize(y, {axis},
               {nearest ? Interpolation::Nearest : Interpolation::Linear, Coordinates::Asymmetric,
                axis.scale < 1 ? Rounding::Ceil : Rounding::Floor});
  }
  return y;
}

Outputs convert_resize(const Call& call) {
  if (call.opset() < 11) return convert_upsample(call);
  const Term x = call[0];
  const Resizing how = {static_cast<Interpolation>(call.choice("mode", {"nearest", "linear", "cubic"})),
                        static_cast<Coordinates>(call.choice(
                            "coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
                        static_cast<Rounding>(call.choice(
                            "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
                        call.number("cubic_coeff_a", -0.75),
                        call.flag("exclude_outside"),
                        call.flag("antialias"),
                        call.number("extrapolation_value", 0)};
  const Integers axes = call.has("axes") ? call.integers("axes") : axis_range(0, x.rank());
  const std::vector<double> scales = fixed_numbers(call.optional(2));
  std::vector<ResizedAxis> resized = scales.empty() ? by_sizes(call, axes) : by_scales(x, axes, scales);
  if (how.coordinates == Coordinates::AlignCorners && !scales.empty() && call.opset() >= 19)
    refuse_fractional_extents(x, resized);
  if (how.coordinates == Coordinates::Crop) {
    const std::vector<double> region = fixed_numbers(call[1]);
    if (region.size() != 2 * resized.size())
      throw InputError("expected a region of {} numbers, got {}", 2 * resized.size(), region.size());
    for (size_t index = 0; index < resized.size(); ++index) {
      resized[index].start = region[index];
      resized[index].end = region[index + resized.size()];
    }
  }
  return resize(x, resized, how);
}

}  // namespace

Operators resize_operators() {
  constexpr std::string_view kNote = "The scales or sizes must not depend on the data";
  return {{"Resize", convert_resize,
           "As Upsample. From opset 19, align_corners needs scales that give whole extents"},
          {"Upsample", convert_upsample, kNote}};
}

}  // namespace tilewright::importers::onnx
