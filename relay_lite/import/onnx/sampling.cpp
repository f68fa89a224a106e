// Operators that interpolate at positions that the data gives.
#include <limits>

#include "relay_lite/import/interpolation.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// float16 cannot tell positions apart.
Term coordinates(Term x) { return x.dtype() == DType::Float16 ? cast(x, DType::Float32) : x; }

Outputs convert_grid_sample(const Call& call) {
  const Term x = call[0];
  const Term grid = coordinates(call[1]);
  const bool align_corners = call.flag("align_corners");
  const auto interpolation = static_cast<Interpolation>(
      (call.choice("mode", {"linear", "cubic", "nearest", "bilinear", "bicubic"}) + 1) % 3);
  const auto border = static_cast<Border>(call.choice("padding_mode", {"zeros", "border", "reflection"}));
  if (x.rank() < 3 || grid.rank() != x.rank() || grid.extent(-1) != x.rank() - 2)
    throw InputError("the grid {} does not suit {}", to_string(grid.type()), to_string(x.type()));
  Terms positions;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Term unit = unsqueeze(flatten(pick(grid, -1, x.rank() - 1 - axis), 1), {1}) + 1;
    const auto extent = static_cast<double>(x.extent(axis));
    positions.push_back(align_corners ? unit * 0.5 * (extent - 1) : (unit * extent - 1) * 0.5);
  }
  return reshape_as(sample(x, positions, interpolation, border, align_corners),
                    concat({slice(shape_of(x), 0, 0, 2), slice(shape_of(grid), 0, 1, -1)}, 0));
}

Outputs convert_affine_grid(const Call& call) {
  const Term theta = call[0];
  const Integers size = fixed_integers(call[1]);
  const int64_t axes = std::ssize(size) - 2;
  if (theta.rank() != 3 || theta.extent(1) != axes || theta.extent(2) != axes + 1 || !is_static(size))
    throw InputError("theta {} does not suit the size {}", to_string(theta.type()), to_string(size));
  const auto column = [&](int64_t index) {
    return unsqueeze(pick(theta, 2, index), axis_range(1, axes + 1));
  };
  Term grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const auto extent = static_cast<double>(size[axis + 2]);
    const Term steps = iota(call.builder(), size[axis + 2], DType::Float64) * 2;
    const Term units =
        (call.flag("align_corners") ? steps / std::max(extent - 1, 1.0) : (steps + 1) / extent) - 1;
    grid = grid + align(cast(units, theta.dtype()), axis + 1, axes + 2) * column(axes - 1 - axis);
  }
  return grid;
}

/// Samples each tap's moved positions, and then is an ordinary convolution with a window of one.
Outputs convert_deform_conv(const Call& call) {
  const Term x = call[0];
  const Term weights = call[1];
  if (x.rank() != 4 || weights.rank() != 4 || call[2].rank() != 4)
    throw InputError("only two spatial axes are supported");
  const Integers extents = {weights.extent(2), weights.extent(3)};
  const Integers counts = {call[2].extent(2), call[2].extent(3)};
  const ops::Sliding sliding = resolve(call.window(), x, extents);
  const int64_t groups = call.integer("offset_group", 1);
  if (groups < 1 || x.extent(1) % groups != 0)
    throw InputError("{} channels do not divide into {} offset groups", x.extent(1), groups);
  const int64_t images = x.extent(0) * groups;
  const Term offsets =
      coordinates(reshape(call[2], {images, extents[0], extents[1], 2, counts[0], counts[1]}));
  Terms positions;
  for (int64_t axis = 0; axis < 2; ++axis) {
    const auto steps = [&](int64_t count, int64_t stride, int64_t place) {
      return align(iota(call.builder(), count, offsets.dtype()) * static_cast<double>(stride), place, 5);
    };
    const Term regular = steps(extents[axis], sliding.dilations[axis], 1 + axis) +
                         steps(counts[axis], sliding.strides[axis], 3 + axis) -
                         static_cast<double>(sliding.pads_begin[axis].fixed());
    positions.push_back(reshape(pick(offsets, 3, axis) + regular, {images, 1, -1}));
  }
  Term columns = sample(reshape(x, {images, -1, x.extent(2), x.extent(3)}), positions, Interpolation::Linear,
                        Border::Zeros, false);
  if (call.optional(4)) columns = columns * reshape(call[4], {images, 1, -1});
  return conv(reshape(columns, {x.extent(0), -1, counts[0], counts[1]}),
              reshape(weights, {weights.extent(0), -1, 1, 1}), call.optional(3),
              {.groups = call.integer("group", 1)});
}

/// One axis of RoiAlign's samples. All are [regions, bins, samples], or broadcast to that.
struct RegionAxis {
  Taps taps;
  /// Where the number of samples follows a region's size, smaller regions leave some unused.
  Term used, count;
};

RegionAxis region_axis(const Call& call, int64_t corner, int64_t bins, int64_t extent) {
  GraphBuilder& builder = call.builder();
  const bool half_pixel = call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == 0;
  const Term corners = coordinates(call[1]) * call.number("spatial_scale", 1) - (half_pixel ? 0.5 : 0);
  const Term start = align(pick(corners, 1, corner), 0, 3);
  const Term size = align(pick(corners, 1, corner + 2), 0, 3) - start;
  const Term bin = (half_pixel ? size : maximum(size, 1)) / static_cast<double>(bins);
  const auto number = [&](double value) { return builder.scalar(value, corners.dtype()); };
  const auto ratio = static_cast<double>(call.integer("sampling_ratio", 0));
  const Term count = ratio > 0 ? number(ratio) : unary(ops::UnaryKind::Ceil, bin);
  const Term most = maximum(reduce(ops::ReduceKind::Max, count, axis_range(0, count.rank()), false), 1);
  const Term samples = align(range(number(0), most, number(1)), 2, 3);
  const Term position = start + align(iota(builder, bins, corners.dtype()), 1, 3) * bin +
                        (samples + 0.5) * bin / maximum(count, 1);
  const Term used = less(samples, count);
  const Term counted = used & less_equal(-1, position) & less_equal(position, static_cast<double>(extent));
  const Term inside = clip(position, 0, static_cast<double>(extent - 1));
  const Term left = floor(inside);
  return {{{clamped_index(left, extent), left + 1 - inside, counted},
           {clamped_index(left + 1, extent), inside - left, counted}},
          used,
          maximum(count, 1)};
}

/// Works on [regions, rows, samples, columns, samples, channels].
Outputs convert_roi_align(const Call& call) {
  const Term x = call[0];
  if (x.rank() != 4) throw InputError("expected 4 axes, got {}", to_string(x.type()));
  RegionAxis rows = region_axis(call, 1, call.integer("output_height", 1), x.extent(2));
  RegionAxis columns = region_axis(call, 0, call.integer("output_width", 1), x.extent(3));
  const auto as_rows = [](Term term) { return unsqueeze(term, {3, 4}); };
  const auto as_columns = [](Term term) { return unsqueeze(term, {1, 2}); };
  const Term image = align(cast(call[2], DType::Int32), 0, 5) * static_cast<double>(x.extent(2));
  for (Tap& tap : rows.taps) tap = {image + as_rows(tap.index), as_rows(tap.weight), as_rows(tap.inside)};
  for (Tap& tap : columns.taps) tap = {as_columns(tap.index), as_columns(tap.weight), as_columns(tap.inside)};

  const bool average = call.choice("mode", {"avg", "max"}) == 0;
  const Term pixels = coordinates(reshape(move_axis(x, 1, -1), {-1, x.extent(1)}));
  Term values;
  for (const Tap& tap : combined(rows.taps, columns.taps, x.extent(3))) {
    const Term part = weighted(gather(pixels, tap.index, 0), tap, 1);
    values = !values ? part : (average ? values + part : maximum(values, part));
  }
  if (average) {
    const Term count = rows.count * columns.count;
    values = sum(values, {2, 4}, false) / align(count, 0, 4);
  } else {
    const double lowest = -std::numeric_limits<double>::infinity();
    values = reduce(ops::ReduceKind::Max,
                    select(unsqueeze(as_rows(rows.used) & as_columns(columns.used), {5}), values, lowest),
                    {2, 4}, false);
    values = select(equal(values, lowest), 0, values);
  }
  return cast(move_axis(values, -1, 1), x.dtype());
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", convert_affine_grid},
      {"DeformConv", convert_deform_conv, "Two spatial axes"},
      {"GridSample", convert_grid_sample, "Up to three spatial axes"},
      {"RoiAlign", convert_roi_align, "Runs on the reference if sampling_ratio is 0"},
  };
}

}  // namespace tilewright::importers::onnx
