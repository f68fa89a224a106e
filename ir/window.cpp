#include "ir/window.hpp"

#include "ir/elementwise.hpp"
#include "ir/weights.hpp"

namespace tilewright::ir {
namespace {

/// Where along a spatial axis the window of an output starts, which may be in the padding.
Expr window_start(const ops::Sliding& sliding, size_t axis, const Expr& output) {
  return affine(output, sliding.strides[axis], -sliding.pads_begin[axis]);
}

Expr is_inside(const Expr& position, int64_t extent) {
  return position >= 0 && position < static_cast<int>(extent);
}

/// Reads an element at coordinates whose spatial ones may be in the padding, as the nearest that exists.
Expr nearest(Operands& operands, ValueId source, Coordinates at) {
  const Shape& shape = operands.graph().type(source).shape;
  for (size_t axis = 2; axis < at.size(); ++axis)
    at[axis] = Halide::clamp(at[axis], 0, static_cast<int>(shape[axis]) - 1);
  return operands.at(source, at);
}

/// Everything but what is summed.
Window geometry(Operands& operands, const ops::Sliding& sliding, const Shape& window, const Expr& padding) {
  const ValueId source = operands.anchor()->inputs[0];
  const Shape input = operands.graph().type(source).shape;
  const Shape& output = operands.output_type().shape;
  const size_t last = window.size() - 1;
  const int multiplier = static_cast<int>(output[1] / input[1]);
  Shape line_shape = {output[0]};
  line_shape.insert(line_shape.end(), output.begin() + 2, output.end() - 1);
  const Shape tap_shape(window.begin(), window.end() - 1);
  const auto positions = [=](const Expr& line, const Expr& tap_line) {
    Coordinates at = unflatten(line, line_shape);
    const Coordinates tap = unflatten(tap_line, tap_shape);
    for (size_t axis = 0; axis < last; ++axis) {
      at[axis + 1] = window_start(sliding, axis, at[axis + 1]) + affine(tap[axis], sliding.dilations[axis]);
    }
    return at;
  };

  Window result{static_cast<int>(output[1]),
                static_cast<int>(element_count(line_shape)),
                static_cast<int>(output.back()),
                static_cast<int>(element_count(tap_shape)),
                static_cast<int>(window.back()),
                static_cast<int>(sliding.strides.back()),
                static_cast<int>(sliding.dilations.back()),
                std::max(4, padding.type().bytes())};
  result.line_exists = [=](const Expr& line, const Expr& tap_line) {
    const Coordinates at = positions(line, tap_line);
    Expr exists = Halide::cast<bool>(true);
    for (size_t axis = 1; axis <= last; ++axis) exists = exists && is_inside(at[axis], input[axis + 1]);
    return exists;
  };
  result.input = [=, &operands](const Expr& channel, const Expr& line, const Expr& tap_line,
                                const Expr& position) {
    Coordinates at = positions(line, tap_line);
    const Expr x = affine(position, 1, -sliding.pads_begin[last]);
    at.insert(at.begin() + 1, multiplier == 1 ? channel : channel / multiplier);
    at.push_back(x);
    return Halide::select(is_inside(x, input.back()), nearest(operands, source, at), padding);
  };
  result.finish = [=, &operands](const Expr& total, const Expr& channel, const Expr& line, const Expr& x) {
    Coordinates at = unflatten(line, line_shape);
    at.insert(at.begin() + 1, channel);
    at.push_back(x);
    return operands.finish(at, total);
  };
  return result;
}

/// How many taps of the window that starts at `start` lie in [low, high).
Expr taps_within(const Expr& start, int taps, int dilation, int low, int high) {
  const Expr first = Halide::max((low - start + dilation - 1) / dilation, 0);
  const Expr end = Halide::min((high - start + dilation - 1) / dilation, taps);
  return Halide::max(end - first, 0);
}

Window pooling(Operands& operands, const ops::Pool& pool) {
  const TensorType& input = operands.graph().type(operands.anchor()->inputs[0]);
  const Halide::Type type = compute_type(input.dtype);
  const bool largest = pool.kind == ops::PoolKind::Max;
  const Expr identity = largest ? lowest(type) : literal(type, 0);
  Window result = geometry(operands, pool.sliding, pool.window, identity);
  result.initial = identity;
  result.step = [largest](const Expr& total, const Expr& value, const Expr&, const Expr&, const Expr&) {
    return apply(largest ? ops::BinaryKind::Max : ops::BinaryKind::Add, total, value);
  };
  if (largest) return result;

  Shape line_shape = operands.output_type().shape;
  line_shape.erase(line_shape.begin() + 1);
  line_shape.pop_back();
  result.finish = [=, finish = result.finish](const Expr& total, const Expr& channel, const Expr& line,
                                              const Expr& x) {
    Coordinates at = unflatten(line, line_shape);
    at.push_back(x);
    const ops::Sliding& sliding = pool.sliding;
    const bool padded = pool.kind == ops::PoolKind::AverageWithPadding;
    Expr count = 1;
    for (size_t axis = 0; axis < pool.window.size(); ++axis) {
      count *= taps_within(window_start(sliding, axis, at[axis + 1]), pool.window[axis],
                           sliding.dilations[axis], padded ? -sliding.pads_begin[axis] : 0,
                           input.shape[axis + 2] + (padded ? sliding.pads_end[axis] : 0));
    }
    return finish(divide(total, Halide::cast(type, count)), channel, line, x);
  };
  return result;
}

/// Constant depthwise weights are stored as [tap][channel].
Expr packed_weight(Operands& operands, ValueId weights, const Expr& channel, const Expr& tap) {
  const Tensor& values = operands.graph().value(weights).constant.value();
  const int channels = static_cast<int>(values.shape()[0]);
  const int taps = static_cast<int>(values.size() / channels);
  const int buffer = operands.packed_once(weights, [&] {
    const WeightPacking by_tap{
        .depth = taps, .columns = channels, .block = channels, .padded_depth = taps, .steps = taps};
    return operands.add_weights(values.dtype(), taps, channels,
                                [=] { return pack({values, {0}, 1, taps}, by_tap); });
  });
  return operands.load_row(buffer, tap, channels, channel);
}

Window depthwise(Operands& operands, const ops::Conv& conv) {
  const Graph& graph = operands.graph();
  const ValueId weights = operands.anchor()->inputs[1];
  const TensorType& weight_type = graph.type(weights);
  const Shape window(weight_type.shape.begin() + 2, weight_type.shape.end());
  const Halide::Type sum_type = compute_type(graph.type(operands.anchor()->outputs[0]).dtype);
  Window result = geometry(operands, conv.sliding, window, literal(compute_type(weight_type.dtype), 0));
  result.initial = literal(sum_type, 0);

  std::function<Expr(const Expr&, const Expr&)> weight = [=, &operands](const Expr& channel,
                                                                        const Expr& tap) {
    Coordinates at = unflatten(tap, window);
    at.insert(at.begin(), {channel, 0});
    return operands.at(weights, at);
  };
  if (graph.value(weights).constant) weight = std::bind_front(packed_weight, std::ref(operands), weights);
  result.step = [=, width = result.tap_width](const Expr& total, const Expr& value, const Expr& channel,
                                              const Expr& tap_line, const Expr& tap) {
    return total +
           Halide::cast(sum_type, value) * Halide::cast(sum_type, weight(channel, tap_line * width + tap));
  };
  return result;
}

}  // namespace

Expr depthwise_element(Operands& operands, const Node& node, const Coordinates& at) {
  const ops::Sliding& sliding = std::get<ops::Conv>(node.op).sliding;
  const Shape& input = operands.graph().type(node.inputs[0]).shape;
  const Shape& filter = operands.graph().type(node.inputs[1]).shape;
  const std::vector<int64_t> tap_strides = dense_strides(filter);
  Expr sum;
  for (int tap = 0; tap < tap_strides[1]; ++tap) {
    Coordinates source = at;
    Expr inside = Halide::cast<bool>(true);
    for (size_t axis = 2; axis < at.size(); ++axis) {
      const int64_t offset = tap / tap_strides[axis] % filter[axis] * sliding.dilations[axis - 2];
      source[axis] = affine(window_start(sliding, axis - 2, at[axis]), 1, offset);
      inside = inside && is_inside(source[axis], input[axis]);
    }
    const Expr value = nearest(operands, node.inputs[0], source);
    const Expr term = Halide::select(inside, value, literal(value.type(), 0)) *
                      packed_weight(operands, node.inputs[1], at[1], tap);
    sum = tap == 0 ? term : sum + term;
  }
  return sum;
}

Window as_window(Operands& operands) {
  const Op& op = operands.anchor()->op;
  if (const auto* pool = std::get_if<ops::Pool>(&op)) return pooling(operands, *pool);
  return depthwise(operands, std::get<ops::Conv>(op));
}

}  // namespace tilewright::ir
