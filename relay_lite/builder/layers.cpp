#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "relay_lite/builder.hpp"

namespace tilewright::build {
namespace {

/// Running sums up to this length are a masked reduction, which targets have kernels for.
constexpr int64_t kLongestMaskedSum = 512;

Integers per_axis(std::string_view what, const Integers& values, int64_t count, int64_t usual,
                  int64_t lowest) {
  if (!values.empty() && std::ssize(values) != count)
    throw InputError("expected {} {}, got {}", count, what, values.size());
  for (const int64_t value : values) {
    if (value < lowest || value > kMaxTensorElements)
      throw InputError("{} must be from {} to {}, not {}", what, lowest, kMaxTensorElements, value);
  }
  return values.empty() ? Integers(count, usual) : values;
}

Integers window_of(Term weights) {
  const Shape shape = weights.shape();
  if (shape.size() < 3) throw InputError("the weights {} have no window", to_string(weights.type()));
  return {shape.begin() + 2, shape.end()};
}

Integers sorted_axes(Term x, Integers axes) {
  for (int64_t& axis : axes) axis = x.axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

/// One side of a product of dequantised tensors: its integers, and its scale as a scalar or a vector.
struct Factor {
  Term integers, scale;
};

/// Only a scale that is constant along the summed axes can move out of the sum: one for all, or one per
/// `free_axis`.
std::optional<Factor> integer_factor(Term term, std::optional<int64_t> free_axis = {}) {
  const std::optional<QuantizedTerm> source = term.builder().quantized_source(term);
  if (!source || size_of(source->stored.dtype()) != 1) return std::nullopt;
  Term scale = source->quantization.scale;
  if (scale.rank() > 0) {
    const int64_t count = element_count(scale.shape());
    if (!free_axis || align(scale, term.rank() - scale.rank(), term.rank()).extent(*free_axis) != count)
      return std::nullopt;
    scale = reshape(scale, {count});
  }
  return Factor{centered_integers(source->stored, source->quantization.zero_point), scale};
}

/// The int32 form of a bias that was quantised with the scale of the sums.
Term integer_bias(Term bias, Term scale) {
  const std::optional<QuantizedTerm> source = bias.builder().quantized_source(bias);
  if (!source || source->stored.dtype() != DType::Int32 || !scale.constant() ||
      !source->quantization.scale.constant())
    return {};
  const std::optional<Tensor> ratios = (source->quantization.scale / scale).constant();
  const auto is_one = [](double ratio) { return std::abs(ratio - 1) < 1e-5; };
  if (!ratios || !std::ranges::all_of(ratios->to_doubles(), is_one)) return {};
  return source->stored - source->quantization.zero_point;
}

/// Turns sums into the layer's result. `scale` is absent for float sums. Both it and `bias` run along the
/// axis that has `trailing` axes after it.
Term scale_and_shift(Term sums, Term scale, Term bias, int64_t trailing) {
  const auto placed = [&](Term term) {
    return term.rank() == 0 ? term : align(term, 0, term.rank() + trailing);
  };
  if (scale) {
    if (const Term exact = bias ? integer_bias(bias, scale) : Term()) {
      sums = sums + placed(exact);
      bias = {};
    }
    sums = sums.builder().add(ops::Dequantize{}, {sums, placed(scale)});
  }
  return bias ? sums + placed(bias) : sums;
}

Term convolve(const Op& op, Term x, Term weights, Term bias, std::optional<int64_t> output_axis) {
  const std::optional<Factor> data = integer_factor(x);
  const std::optional<Factor> filters = data ? integer_factor(weights, output_axis) : std::nullopt;
  const Term sums =
      x.builder().add(op, filters ? Terms{data->integers, filters->integers} : Terms{x, weights});
  if (bias && bias.shape() != Shape{sums.extent(1)})
    throw InputError("the bias {} does not suit {} output channels", to_string(bias.type()), sums.extent(1));
  return scale_and_shift(sums, filters ? data->scale * filters->scale : Term(), bias, x.rank() - 2);
}

Term multiply(Term a, Term b) {
  if (a.rank() == 1) return squeeze(multiply(unsqueeze(a, {0}), b), {b.rank() == 1 ? -1 : -2});
  if (b.rank() == 1) return squeeze(multiply(a, unsqueeze(b, {1})), {-1});
  const int64_t rank = std::max(a.rank(), b.rank());
  return a.builder().add(ops::MatMul{}, {align(a, rank - a.rank(), rank), align(b, rank - b.rank(), rank)});
}

}  // namespace

ops::Sliding resolve(const Window& window, Term x, const Integers& extents) {
  const int64_t axes = std::ssize(extents);
  if (axes < 1 || x.rank() != axes + 2)
    throw InputError("a window of {} axes does not suit {}", axes, to_string(x.type()));
  per_axis("window extents", extents, axes, 1, 1);
  per_axis("pads", window.pads.most(), 2 * axes, 0, -kMaxTensorElements);
  const Sizes pads = window.pads.empty() ? Sizes(2 * axes) : window.pads;
  ops::Sliding sliding = {per_axis("strides", window.strides, axes, 1, 1),
                          per_axis("dilations", window.dilations, axes, 1, 1),
                          Sizes(pads.begin(), pads.begin() + axes), Sizes(pads.begin() + axes, pads.end())};
  for (int64_t axis = 0; window.padding != Padding::Explicit && axis < axes; ++axis) {
    const Size extent = x.size(axis + 2);
    const Size last_start = (extent - 1) / sliding.strides[axis] * sliding.strides[axis];
    const Size total = max(last_start + (extents[axis] - 1) * sliding.dilations[axis] + 1 - extent, 0);
    sliding.pads_begin[axis] = window.padding == Padding::SameUpper ? total / 2 : total - total / 2;
    sliding.pads_end[axis] = total - sliding.pads_begin[axis];
  }
  return sliding;
}

Term conv(Term x, Term weights, Term bias, const Window& window) {
  return convolve(ops::Conv{resolve(window, x, window_of(weights)), window.groups}, x, weights, bias, 0);
}

Term conv_transpose(Term x, Term weights, Term bias, const Window& window) {
  if (window.padding != Padding::Explicit) throw InputError("a transposed convolution needs explicit pads");
  return convolve(ops::ConvTranspose{resolve(window, x, window_of(weights)), window.groups}, x, weights, bias,
                  window.groups == 1 ? std::optional<int64_t>(1) : std::nullopt);
}

Term matmul(Term a, Term b, Term bias) {
  const std::optional<Factor> left = integer_factor(a);
  const std::optional<Factor> right =
      left ? integer_factor(b, b.rank() > 1 ? std::optional<int64_t>(-1) : std::nullopt) : std::nullopt;
  if (right)
    return scale_and_shift(multiply(left->integers, right->integers), left->scale * right->scale, bias, 0);
  return scale_and_shift(multiply(a, b), {}, bias, 0);
}

Term pool(ops::PoolKind kind, Term x, const Integers& extents, const Window& window) {
  ops::Pool op = {kind, extents, resolve(window, x, extents), Integers(extents.size())};
  bool is_global = true;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Size begin = op.sliding.pads_begin[axis];
    Size& end = op.sliding.pads_end[axis];
    is_global = is_global && extents[axis] == x.shape()[axis + 2] && begin == 0 && end == 0;
    if (!window.ceil) continue;
    const int64_t stride = op.sliding.strides[axis];
    const Size filled = begin + x.size(axis + 2);
    const int64_t reach = (extents[axis] - 1) * op.sliding.dilations[axis] + 1;
    // As far as any window may reach. For a fixed extent, as far as the last one does.
    Size past_input = min(end + stride - 1, reach - 1);
    if (filled.is_fixed()) {
      Size last_start = max(filled + end - reach + stride - 1, 0) / stride * stride;
      if (is_at_most(filled, last_start)) last_start -= stride;
      past_input = max(last_start + reach - filled, 0);
    }
    end = min(end, past_input);
    op.overhang[axis] = past_input - end;
  }
  if (is_global && std::ranges::max(op.sliding.dilations) == 1)
    return reduce(kind == ops::PoolKind::Max ? ops::ReduceKind::Max : ops::ReduceKind::Mean, x,
                  axis_range(2, x.rank()));
  return x.builder().add(op, {x});
}

Term max_pool(Term x, const Integers& extents, const Window& window) {
  return pool(ops::PoolKind::Max, x, extents, window);
}

Term average_pool(Term x, const Integers& extents, const Window& window) {
  return pool(ops::PoolKind::Average, x, extents, window);
}

Term global_average_pool(Term x) { return mean(x, axis_range(2, x.rank())); }

Term reduce(ops::ReduceKind kind, Term x, const Integers& axes, bool keep_axes) {
  const Integers all = sorted_axes(x, axes);
  Term result = x;
  if (kind == ops::ReduceKind::Mean && !is_float(x.dtype())) {
    Term count = x.builder().scalar(1, DType::Int64);
    for (const int64_t axis : all) count = count * extent_of(x, axis);
    result = cast(sum(cast(x, DType::Int64), all) / count, x.dtype());
  } else if (std::ranges::any_of(all, [&](int64_t axis) { return x.shape()[axis] != 1; })) {
    result = x.builder().add(ops::Reduce{kind, all}, {x});
  }
  return keep_axes ? result : squeeze(result, all);
}

Term sum(Term x, const Integers& axes, bool keep_axes) {
  return reduce(ops::ReduceKind::Sum, x, axes, keep_axes);
}

Term mean(Term x, const Integers& axes, bool keep_axes) {
  return reduce(ops::ReduceKind::Mean, x, axes, keep_axes);
}

Term cumulate(Term x, int64_t axis, const Cumulation& how) {
  axis = x.axis(axis);
  const double identity = how.product ? 1 : 0;
  if (how.reverse) x = reverse(x, axis);
  if (how.exclusive) x = slice(pad_axis(x, axis, 1, 0, identity), axis, 0, -1);
  const Shape shape = x.shape();
  if (is_static(shape) && shape[axis] <= kLongestMaskedSum &&
      element_count(shape) * shape[axis] <= int64_t{1} << 22) {
    const Term steps = iota(x.builder(), shape[axis]);
    const Term included = align(less_equal(steps, unsqueeze(steps, {1})), axis, x.rank() + 1);
    x = reduce(how.product ? ops::ReduceKind::Product : ops::ReduceKind::Sum,
               select(included, unsqueeze(x, {axis}), identity), {axis + 1}, false);
  } else {
    x = x.builder().add(ops::Cumulate{axis, how.product}, {x});
  }
  return how.reverse ? reverse(x, axis) : x;
}

Term softmax(Term x, int64_t axis) { return x.builder().add(ops::Softmax{x.axis(axis), false}, {x}); }

Term log_softmax(Term x, int64_t axis) { return x.builder().add(ops::Softmax{x.axis(axis), true}, {x}); }

Term normalize(Term x, const Integers& axes, double epsilon, bool centered) {
  return x.builder().add(ops::Normalize{sorted_axes(x, axes), epsilon, centered}, {x});
}

Term layer_norm(Term x, Term scale, Term bias, double epsilon) {
  return normalize(x, {-1}, epsilon) * scale + bias;
}

Term batch_norm(Term x, Term scale, Term bias, Term average, Term variance, double epsilon) {
  const bool known = scale.constant() && bias.constant() && average.constant() && variance.constant();
  const DType dtype = known || x.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const Term factor = cast(scale, dtype) / sqrt(cast(variance, dtype) + epsilon);
  const Term offset = cast(bias, dtype) - cast(average, dtype) * factor;
  const auto placed = [&](Term term) {
    return align(cast(term, x.dtype()), 0, std::max<int64_t>(x.rank() - 1, 1));
  };
  return x * placed(factor) + placed(offset);
}

Term local_response_norm(Term x, int64_t before, int64_t after, double bias, double alpha, double beta) {
  if (before < 0 || after < 0) throw InputError("the window must hold at least one channel");
  const Size channels = x.size(1);
  before = std::min(before, channels.most());
  after = std::min(after, channels.most());
  check_node_count(2 * (before + after));
  const Term squares = pad_axis(x * x, 1, before, after);
  Term total = slice(squares, 1, 0, channels);
  for (int64_t offset = 1; offset <= before + after; ++offset)
    total = total + slice(squares, 1, offset, offset + channels);
  return x * power(total * alpha + bias, -beta);
}

Terms top_k(Term x, Term count, int64_t axis, bool largest) {
  GraphBuilder& builder = x.builder();
  count = reshape(cast(count, DType::Int64), {});
  const Size wanted = builder.sizes_in(count)[0];
  if (!wanted.is_known()) return builder.add_node(ops::TopK{x.axis(axis), kDynamic, largest}, {x, count});
  if (wanted.most() < 0) throw InputError("cannot take {} elements", to_string(wanted));
  if (wanted != 1 || !largest) return builder.add_node(ops::TopK{x.axis(axis), wanted, largest}, {x});
  return {reduce(ops::ReduceKind::Max, x, {axis}), builder.add(ops::ArgReduce{x.axis(axis)}, {x})};
}

}  // namespace tilewright::build
