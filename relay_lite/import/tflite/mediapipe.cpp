// MediaPipe's custom operators. Their options are C structs of 32-bit fields.
#include <algorithm>
#include <cmath>

#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {
namespace {

/// TfLitePadding.
constexpr int64_t kSamePadding = 1;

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

}  // namespace

Operators mediapipe_operators() {
  constexpr std::string_view kTiled = "MediaPipe. The strides must equal the window";
  return {
      {"Convolution2DTransposeBias", convert_transpose_conv, "MediaPipe"},
      {"MaxPoolingWithArgmax2D", convert_pool_with_argmax, kTiled},
      {"MaxUnpooling2D", convert_unpool, kTiled},
  };
}

}  // namespace tilewright::importers::tflite
