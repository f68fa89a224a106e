// MediaPipe's custom operators.
#include <algorithm>
#include <cmath>

#include "relay_lite/import/interpolation.hpp"
#include "relay_lite/import/tflite/call.hpp"
#include "relay_lite/import/tflite/custom_options.hpp"

namespace tilewright::importers::tflite {
namespace {

/// TfLitePadding.
constexpr int64_t kSamePadding = 1;

/// The older operators keep their options in a C struct of 32-bit fields.
Integers struct_fields(const Call& call, int64_t count) {
  const std::span<const std::byte> bytes = std::as_bytes(call.custom_options());
  if (std::ssize(bytes) < 4 * count) throw InputError("its options are missing or damaged");
  return tensor_from_bytes({DType::Int32, {count}}, bytes.first(4 * count)).to_integers();
}

/// The fields are padding, stride across and stride down.
Results convert_transpose_conv(const Call& call) {
  const Integers fields = struct_fields(call, 3);
  const Term x = channels_first(call[0]);
  const Term weights = transpose(call[1], {3, 0, 1, 2});
  Window window = {.strides = {fields[2], fields[1]}, .pads = Integers(4)};
  if (std::ranges::min(window.strides) < 1)
    throw InputError("the strides cannot be {}", to_string(window.strides));
  for (int axis = 0; fields[0] == kSamePadding && axis < 2; ++axis) {
    const int64_t total =
        std::max<int64_t>(weights.extent(axis + 2) - (x.extent(axis + 2) - 1) % window.strides[axis] - 1, 0);
    window.pads[axis] = total / 2;
    window.pads[axis + 2] = total - total / 2;
  }
  return channels_last(conv_transpose(x, weights, call[2], window));
}

/// The (height, width) of a pool whose windows tile its input. The fields are padding, the strides and the
/// window, each across and then down, and the activation.
Integers tile_of(const Integers& fields) {
  if (fields[1] != fields[3] || fields[2] != fields[4] || std::min(fields[3], fields[4]) < 1)
    throw InputError("the strides must equal the window, which is {}x{}", fields[4], fields[3]);
  return {fields[4], fields[3]};
}

/// An index counts within its window, and is a float that lies 0.1 above the whole number.
Results convert_pool_with_argmax(const Call& call) {
  const Integers fields = struct_fields(call, 6);
  const Integers tile = tile_of(fields);
  const Term x = channels_first(call[0]);
  const Window window = {.strides = tile,
                         .padding = fields[0] == kSamePadding ? Padding::SameUpper : Padding::Explicit};
  const Term maxima = max_pool(x, tile, window);
  const ops::Sliding sliding = resolve(window, x, tile);
  Term padded = x;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t begin = sliding.pads_begin[axis];
    padded = pad_axis(padded, axis + 2, begin,
                      maxima.extent(axis + 2) * tile[axis] - begin - x.extent(axis + 2), -HUGE_VAL);
  }
  check_node_count(tile[0] * tile[1]);
  Term indices = call.builder().scalar(0.1);
  for (int64_t tap = tile[0] * tile[1] - 1; tap >= 0; --tap) {
    const Term values =
        slice(slice(padded, 2, tap / tile[1], kEnd, tile[0]), 3, tap % tile[1], kEnd, tile[1]);
    indices = select(equal(values, maxima), static_cast<double>(tap) + 0.1, indices);
  }
  return {channels_last(activate(maxima, static_cast<int>(fields[5]))), channels_last(indices)};
}

Results convert_unpool(const Call& call) {
  const Integers tile = tile_of(struct_fields(call, 6));
  const Term x = channels_first(call[0]);
  const Term taps = reshape(iota(call.builder(), tile[0] * tile[1]), {tile[0], 1, tile[1]});
  const Term spread = select(equal(unsqueeze(cast(channels_first(call[1]), DType::Int32), {3, 5}), taps),
                             unsqueeze(x, {3, 5}), 0);
  return channels_last(
      reshape(spread, {x.extent(0), x.extent(1), x.extent(2) * tile[0], x.extent(3) * tile[1]}));
}

/// Samples a channels-last image at [batch, rows, columns, 2] positions (x, y), with zeros around it.
Term resampled(Term image, Term positions) {
  const auto coordinate = [&](int64_t index) {
    return reshape(pick(positions, 3, index), {image.extent(0), 1, -1});
  };
  const Term values =
      sample(channels_first(image), {coordinate(1), coordinate(0)}, Interpolation::Linear, Border::Zeros);
  return channels_last(
      reshape(values, {image.extent(0), image.extent(3), positions.extent(1), positions.extent(2)}));
}

/// Applies the plane's part of a 4x4 transformation to points [..., 2].
Term transformed(Term points, Term matrix) {
  const Term rows = slice(reshape(matrix, {4, 4}), 0, 0, 2);
  return slice(points, -1, 0, 1) * pick(rows, 1, 0) + slice(points, -1, 1, 2) * pick(rows, 1, 1) +
         pick(rows, 1, 3);
}

Term pair_of(const Call& call, double x, double y) {
  return call.builder().constant(Tensor::from<double>({2}, {x, y}).cast(DType::Float32));
}

Results convert_transform_landmarks(const Call& call) {
  if (call[0].rank() != 3)
    throw InputError("expected [1, landmarks, coordinates], got {}", to_string(call[0].type()));
  return concat({transformed(call[0], call[1]), slice(call[0], 2, 2, kEnd)}, 2);
}

/// The matrix maps the centres of output pixels to input positions. Those outside the input's centres give 0.
Results convert_transform_tensor(const Call& call) {
  const CustomOptions options(call, {"output_width", "output_height", "mode"});
  const auto centres = [&](const char* count, int64_t axis) {
    return align(iota(call.builder(), options.count(count), DType::Float32) + 0.5, axis, 4);
  };
  const Term grid =
      centres("output_width", 2) * pair_of(call, 1, 0) + centres("output_height", 1) * pair_of(call, 0, 1);
  const Term positions = transformed(grid, call[1]) - 0.5;
  const Term last =
      pair_of(call, static_cast<double>(call[0].extent(2) - 1), static_cast<double>(call[0].extent(1) - 1));
  const Term inside = less_equal(0, positions) & less_equal(positions, last);
  return select(slice(inside, 3, 0, 1) & slice(inside, 3, 1, 2), resampled(call[0], positions), 0);
}

/// The matrix that maps a crop onto the box around some landmarks, turned so that two others lie at a given
/// angle.
Results convert_landmarks_to_matrix(const Call& call) {
  GraphBuilder& builder = call.builder();
  const CustomOptions options(
      call, {"subset_idxs", "left_rotation_idx", "right_rotation_idx", "target_rotation_radians", "scale_x",
             "scale_y", "output_width", "output_height"});
  const Term points = slice(reshape(call[0], {-1, 3}), 1, 0, 2);
  const Term line = pick(points, 0, options.count("right_rotation_idx", {}, 0)) -
                    pick(points, 0, options.count("left_rotation_idx", {}, 0));
  const Term angle = atan2(pick(line, 0, 1), pick(line, 0, 0)) - options.number("target_rotation_radians");
  const Term cosine = unary(ops::UnaryKind::Cos, angle), sine = unary(ops::UnaryKind::Sin, angle);
  const Term rotation = reshape(stack({cosine, -sine, sine, cosine}, 0), {2, 2});
  const Term upright = matmul(gather(points, builder.integers(options.integers("subset_idxs")), 0), rotation);
  const Term low = reduce(ops::ReduceKind::Min, upright, {0}),
             high = reduce(ops::ReduceKind::Max, upright, {0});
  const Term box = (high - low) * pair_of(call, options.number("scale_x"), options.number("scale_y"));
  const Term linear =
      rotation * box / pair_of(call, options.number("output_width"), options.number("output_height"));
  const Term shift = sum(rotation * (low + high - box) * 0.5, {1});
  const Term depth_rows = builder.constant(Tensor::from<float>({2, 4}, {0, 0, 1, 0, 0, 0, 0, 1}));
  return unsqueeze(concat({concat({pad_axis(linear, 1, 0, 1), shift}, 1), depth_rows}, 0), {0});
}

}  // namespace

Operators mediapipe_operators() {
  constexpr std::string_view kTiled = "MediaPipe. The strides must equal the window";
  return {
      {"Convolution2DTransposeBias", convert_transpose_conv, "MediaPipe"},
      {"MaxPoolingWithArgmax2D", convert_pool_with_argmax, kTiled},
      {"MaxUnpooling2D", convert_unpool, kTiled},
      {"Landmarks2TransformMatrix", convert_landmarks_to_matrix, "MediaPipe, version 2"},
      {"Resampler", [](const Call& call) -> Results { return resampled(call[0], call[1]); }, "MediaPipe"},
      {"TransformLandmarks", convert_transform_landmarks, "MediaPipe, version 2"},
      {"TransformTensorBilinear", convert_transform_tensor, "MediaPipe, version 2"},
  };
}

}  // namespace tilewright::importers::tflite
