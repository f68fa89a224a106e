// Convolutions and pools.
#include <algorithm>

#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

Integers spatial_extents(Term x) {
  Integers extents;
  for (int64_t axis = 2; axis < x.rank(); ++axis) extents.push_back(x.extent(axis));
  return extents;
}

void check_kernel_shape(const Call& call) {
  if (call.has("kernel_shape") && call.integers("kernel_shape") != spatial_extents(call[1]))
    throw InputError("kernel_shape is {}, but the weights are {}", to_string(call.integers("kernel_shape")),
                     to_string(call[1].type()));
}

Outputs convert_conv_transpose(const Call& call) {
  check_kernel_shape(call);
  const Term x = call[0];
  const Integers extents = spatial_extents(call[1]);
  const size_t axes = extents.size();
  Window window = call.window();
  const Padding padding = std::exchange(window.padding, Padding::Explicit);
  ops::Sliding sliding = resolve(window, x, extents);
  const Integers extra = call.has("output_padding") ? call.integers("output_padding") : Integers(axes);
  const Integers wanted = call.integers("output_shape");
  if (extra.size() != axes || !is_static(extra) || (!wanted.empty() && wanted.size() < axes))
    throw InputError("output_padding and output_shape need {} non-negative entries", axes);
  check_limits(extra);
  check_limits(wanted);
  for (size_t axis = 0; axis < axes; ++axis) {
    if (padding != Padding::Explicit || !wanted.empty()) {
      const Size input = x.size(axis + 2);
      const Size full = (input - 1) * sliding.strides[axis] + (extents[axis] - 1) * sliding.dilations[axis] +
                        1 + extra[axis];
      const Size total = wanted.empty() ? max(full - input * sliding.strides[axis], 0)
                                        : full - wanted[wanted.size() - axes + axis];
      sliding.pads_begin[axis] = max(padding == Padding::SameUpper ? total / 2 : total - total / 2, 0);
      sliding.pads_end[axis] = total - sliding.pads_begin[axis];
    }
    sliding.pads_end[axis] -= extra[axis];
  }
  window.pads = sliding.pads_begin;
  window.pads.insert(window.pads.end(), sliding.pads_end.begin(), sliding.pads_end.end());
  return conv_transpose(x, call[1], call.optional(2), window);
}

/// Tap number `tap` of every window: `padded` seen through one element of the kernel.
Term window_tap(Term padded, int64_t tap, const Integers& extents, const ops::Sliding& sliding,
                const Integers& counts) {
  for (int64_t axis = std::ssize(extents) - 1; axis >= 0; tap /= extents[axis--]) {
    const int64_t start = tap % extents[axis] * sliding.dilations[axis];
    padded = slice(padded, axis + 2, start, start + (counts[axis] - 1) * sliding.strides[axis] + 1,
                   sliding.strides[axis]);
  }
  return padded;
}

/// The position in the whole input of the first element of each window that equals the window's maximum.
Term maximum_positions(const Call& call, Term maxima) {
  const Term x = call[0];
  const Integers extents = call.integers("kernel_shape");
  const Integers counts = spatial_extents(maxima);
  const ops::Sliding sliding = resolve(call.window(), x, extents);
  const Integers input = spatial_extents(x);
  Term places = reshape(iota(call.builder(), element_count(input), DType::Int64), input);
  if (call.flag("storage_order")) {
    Integers order = axis_range(0, places.rank());
    std::ranges::reverse(order);
    places = transpose(reshape(places, Shape(input.rbegin(), input.rend())), order);
  }
  Integers begin = {0, 0}, end = {0, 0};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    begin.push_back(sliding.pads_begin[axis]);
    end.push_back(sliding.pads_end[axis] + sliding.strides[axis] - 1);
  }
  const Term values = pad(x, begin, end);
  places = pad(align(places, 2, x.rank()), begin, end, ops::PadMode::Constant, -1);
  check_node_count(element_count(extents));
  Term found = call.builder().scalar(0, DType::Int64);
  for (int64_t tap = element_count(extents) - 1; tap >= 0; --tap) {
    const Term place = window_tap(places, tap, extents, sliding, counts);
    found = select(less_equal(0, place) & equal(window_tap(values, tap, extents, sliding, counts), maxima),
                   place, found);
  }
  const Term planes =
      reshape(iota(call.builder(), x.extent(0) * x.extent(1), DType::Int64), {x.extent(0), x.extent(1)});
  return found + align(planes, 0, x.rank()) * static_cast<double>(element_count(input));
}

Outputs convert_max_pool(const Call& call) {
  const Term maxima = max_pool(call[0], call.integers("kernel_shape"), call.window());
  return Terms{maxima, call.wants(1) ? maximum_positions(call, maxima) : Term()};
}

Outputs convert_average_pool(const Call& call) {
  return pool(call.flag("count_include_pad") ? ops::PoolKind::AverageWithPadding : ops::PoolKind::Average,
              call[0], call.integers("kernel_shape"), call.window());
}

double norm_order(const Call& call) {
  return call.opset() < 2 ? call.number("p", 2) : static_cast<double>(call.integer("p", 2));
}

/// Sums each window by averaging it, with any overhang made explicit so that every window has all its taps.
Outputs convert_lp_pool(const Call& call) {
  const Integers extents = call.integers("kernel_shape");
  Window window = call.window();
  const Term powers = power(abs(call[0]), norm_order(call));
  const Term maxima = max_pool(powers, extents, window);
  const ops::Sliding sliding = resolve(window, powers, extents);
  window = {sliding.strides, sliding.dilations, sliding.pads_begin};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Size reach = (maxima.size(axis + 2) - 1) * sliding.strides[axis] +
                       (extents[axis] - 1) * sliding.dilations[axis] + 1;
    window.pads.push_back(max(reach - sliding.pads_begin[axis] - powers.size(axis + 2), 0));
  }
  const Term sums = pool(ops::PoolKind::AverageWithPadding, powers, extents, window) *
                    static_cast<double>(element_count(extents));
  return power(sums, 1 / norm_order(call));
}

Outputs convert_global_lp_pool(const Call& call) {
  return power(sum(power(abs(call[0]), norm_order(call)), axis_range(2, call[0].rank())),
               1 / norm_order(call));
}

Outputs convert_max_unpool(const Call& call) {
  const Term x = call[0];
  const Integers extents = call.integers("kernel_shape");
  const ops::Sliding sliding = resolve(call.window(), x, extents);
  Sizes shape = {x.size(0), x.size(1)};
  for (size_t axis = 0; axis < extents.size(); ++axis)
    shape.push_back((x.size(axis + 2) - 1) * sliding.strides[axis] + extents[axis] -
                    sliding.pads_begin[axis] - sliding.pads_end[axis]);
  if (call.optional(2) && known_sizes(call[2]) != shape)
    throw InputError(
        "an output_shape other than {} is unsupported: runtimes disagree on what the indices then mean",
        to_string(shape));
  const Term zeros = broadcast(call.builder().scalar(0, x.dtype()), {shape.product()});
  return reshape(
      call.builder().add(ops::ScatterElements{}, {zeros, reshape(call[1], {-1}), reshape(x, {-1})}), shape);
}

/// A transposed convolution whose filters each copy one channel to one tap.
Outputs convert_col2im(const Call& call) {
  const Term x = call[0];
  const Integers image = fixed_integers(call[1]);
  const Integers block = fixed_integers(call[2]);
  check_limits(block);
  const int64_t taps = element_count(block);
  if (x.rank() != 3 || image.size() != block.size() || taps == 0 || x.extent(1) % taps != 0)
    throw InputError("{} does not hold blocks of {}", to_string(x.type()), to_string(block));
  const int64_t planes = x.extent(0) * x.extent(1) / taps;
  Shape shape = {planes, 1};
  shape.insert(shape.end(), image.begin(), image.end());
  const Term canvas = call.builder().parameter({x.dtype(), shape});
  Window window = call.window();
  const ops::Sliding sliding = resolve(window, canvas, block);
  Shape columns = max_pool(canvas, block, window).shape();
  columns[1] = taps;
  window.pads = sliding.pads_begin;
  for (size_t axis = 0; axis < block.size(); ++axis) {
    const int64_t full =
        (columns[axis + 2] - 1) * sliding.strides[axis] + (block[axis] - 1) * sliding.dilations[axis] + 1;
    window.pads.push_back(full - sliding.pads_begin[axis] - image[axis]);
  }
  Shape filters = {taps, 1};
  filters.insert(filters.end(), block.begin(), block.end());
  const Term numbers = iota(call.builder(), taps);
  const Term identity = reshape(cast(equal(numbers, unsqueeze(numbers, {1})), x.dtype()), filters);
  shape[0] = x.extent(0);
  shape[1] = x.extent(1) / taps;
  return reshape(conv_transpose(reshape(x, columns), identity, {}, window), shape);
}

Outputs convert_causal_conv(const Call& call) {
  const int64_t history = call[1].extent(2) - 1;
  const Term whole = call.optional(3) ? concat({call[3], call[0]}, 2) : pad_axis(call[0], 2, history, 0);
  const Term y = conv(whole, call[1], call.optional(2), {.groups = call[0].extent(1)});
  return Terms{call.choice("activation", {"none", "silu", "swish"}) == 0 ? y : silu(y),
               slice(whole, 2, call[0].size(2), kEnd)};
}

Outputs convert_lrn(const Call& call) {
  const int64_t size = call.integer("size");
  if (size < 1) throw InputError("the size cannot be {}", size);
  return local_response_norm(call[0], (size - 1) / 2, size / 2, call.number("bias", 1),
                             call.number("alpha", 1e-4) / static_cast<double>(size),
                             call.number("beta", 0.75));
}

}  // namespace

Term convolution(const Call& call) {
  check_kernel_shape(call);
  return conv(call[0], call[1], call.optional(2), call.window());
}

Operators window_operators() {
  using C = const Call&;
  return {
      {"AveragePool", convert_average_pool},
      {"CausalConvWithState", convert_causal_conv},
      {"Col2Im", convert_col2im},
      {"Conv", [](C c) -> Outputs { return convolution(c); }},
      {"ConvTranspose", convert_conv_transpose},
      {"GlobalAveragePool", [](C c) -> Outputs { return global_average_pool(c[0]); }},
      {"GlobalLpPool", convert_global_lp_pool},
      {"GlobalMaxPool",
       [](C c) -> Outputs { return reduce(ops::ReduceKind::Max, c[0], axis_range(2, c[0].rank())); }},
      {"LRN", convert_lrn},
      {"LpPool", convert_lp_pool},
      {"MaxPool", convert_max_pool},
      {"MaxUnpool", convert_max_unpool, "Only to the shape that the window implies"},
  };
}

}  // namespace tilewright::importers::onnx
