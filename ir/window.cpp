#include "ir/window.hpp"

#include "ir/derived_weights.hpp"
#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

/// Constant weights are stored as [tap][channel], with `spare` zeros after each tap's.
Expr weight_of(const Instance& instance, const Expr& channel, const Expr& tap, int spare = 0) {
  const Form& form = *instance.form;
  Operands& operands = *instance.operands;
  const std::optional<DerivedWeights> weights = scaled_weights(instance);
  if (!weights) {
    return instance.evaluate(
        form.rhs.value,
        Point().set(form.column, spare > 0 ? operands.existing(channel) : channel).walk(form.taps, tap));
  }
  const ValueId source = instance.source_of(form.rhs.read);
  const int channels = static_cast<int>(form.column->extent()), taps = fixed_points_of(form.taps);
  const int buffer = operands.packed_once(source, [&] {
    const WeightPacking by_tap{.taps = taps, .columns = channels, .block = channels + spare, .steps = taps};
    const Value& value = operands.graph().value(source);
    if (!value.constant) return add_derived(operands, *weights, value.type.dtype, by_tap, by_tap.block);
    return operands.add_weights(narrowest_dtype(*value.constant), taps, by_tap.block,
                                [=] { return Recipe{weights->source(), by_tap}; });
  });
  return operands.load_row(buffer, tap, channels + spare, channel);
}

/// What a window starts from, in the type in which it is worked out. An average stays in float32, as its sum
/// may be far larger than its result.
Expr initial_total(const Instance& instance) {
  const Form& form = *instance.form;
  const Reduction& reduction = form.reductions[0];
  const Operands& operands = *instance.operands;
  Expr initial = identity(reduction.kind, reduction.term->dtype);
  if (!operands.options().half_arithmetic || reduction.term->dtype != DType::Float32) return initial;
  const bool picks = reduction.kind == ops::ReduceKind::Max || reduction.kind == ops::ReduceKind::Min;
  const ValueId source = instance.source_of(form.lhs.read);
  const bool in_half = picks
                           ? operands.is_input(source) && operands.layout_of(source).storage == DType::Float16
                           : form.rhs.value && fixed_points_of(form.taps) <= kLongestHalfSum;
  return in_half ? Halide::cast(Halide::Float(16), initial) : initial;
}

}  // namespace

Window as_window(const Instance& instance) {
  const Form& form = *instance.form;
  const Reduction& reduction = form.reductions[0];
  const Slide& x = form.slides.back();
  const Axes tap_lines(form.taps.begin(), form.taps.end() - 1);
  const te::Expr& read = form.lhs.read;
  const Layout layout = instance.operands->layout_of(instance.source_of(read));
  const int spare = instance.node == instance.operands->anchor() ? instance.operands->spare_channels() : 0;
  const Expr initial = initial_total(instance);
  const bool in_half = initial.type() == Halide::Float(16);
  Window window{form.column->count + spare,
                points_of(form.rows),
                x.axis->count,
                fixed_points_of(tap_lines),
                static_cast<int>(x.tap->extent()),
                x.stride,
                x.dilation,
                in_half ? 2 : std::max(4, compute_type(read->dtype).bytes()),
                layout.strides[position_of(read->operands, form.column)] == 1,
                form.rhs.value != nullptr,
                initial};
  window.line_exists = [=, &form](const Expr& line, const Expr& tap_line) {
    const Coordinates place = instance.lhs_place(Point().walk(form.rows, line).walk(tap_lines, tap_line));
    return instance.is_inside(place, 0, x.dimension) && instance.is_inside(place, x.dimension + 1);
  };
  if (instance.operands->options().branches_on_padding && layout.image_width == 0) {
    window.position_exists = [=](const Expr& position) {
      Coordinates place = instance.lhs_place(Point());
      place[x.dimension] = position + place[x.dimension];
      return instance.is_inside(place, x.dimension, x.dimension + 1);
    };
  }
  const auto place_of = [=, &form](const Expr& channel, const Expr& line, const Expr& tap_line,
                                   const Expr& position) {
    Coordinates place =
        instance.lhs_place(Point()
                               .set(form.column, spare > 0 ? instance.operands->existing(channel) : channel)
                               .walk(form.rows, line)
                               .walk(tap_lines, tap_line));
    place[x.dimension] = position + place[x.dimension];
    return place;
  };
  const auto narrowed = [=](const Expr& value) {
    return in_half ? Halide::cast(initial.type(), value) : value;
  };
  window.input = [=, &reduction](const Expr& channel, const Expr& line, const Expr& tap_line,
                                 const Expr& position) {
    const Coordinates place = place_of(channel, line, tap_line, position);
    return narrowed(instance.padded(place, instance.is_inside(place, x.dimension, x.dimension + 1),
                                    identity(reduction.kind, read->dtype)));
  };
  if (const auto origin = Halide::Internal::as_const_int(
          Halide::Internal::simplify(instance.lhs_place(Point())[x.dimension]));
      origin && window.width.is_live()) {
    const Size room = read->source->type.size(x.dimension) - 1 - (window.width - 1) * x.stride;
    window.first_inner = static_cast<int>(-*origin);
    window.last_inner = static_cast<int>(std::clamp<int64_t>(room.least() - *origin, INT16_MIN, INT16_MAX));
    window.inner_input = [=](const Expr& channel, const Expr& line, const Expr& tap_line,
                             const Expr& position) {
      return narrowed(instance.nearest(place_of(channel, line, tap_line, position), x.dimension));
    };
  }
  window.step = [instance, &reduction, spare, width = window.tap_width](
                    const Expr& total, const Expr& value, const Expr& channel, const Expr& tap_line,
                    const Expr& tap) {
    if (!instance.form->rhs.value) return combine(reduction.kind, total, Halide::cast(total.type(), value));
    return multiply_add(total, value, weight_of(instance, channel, tap_line * width + tap, spare));
  };
  window.finish = [=, &form](const Expr& total, const Expr& channel, const Expr& line, const Expr& position) {
    return instance.finish(Point()
                               .set(form.column, instance.operands->existing(channel))
                               .walk(form.rows, line)
                               .set(x.axis, position),
                           in_half ? Halide::cast<float>(total) : total);
  };
  return window;
}

Expr window_element(const Instance& instance, const Coordinates& at) {
  const Form& form = *instance.form;
  Point point;
  for (size_t axis = 0; axis < at.size(); ++axis) point.set(form.axes[axis], at[axis]);
  const Expr zero = identity(ops::ReduceKind::Sum, form.result->dtype);
  Expr sum = initial_total(instance);
  for (int tap = 0; tap < fixed_points_of(form.taps); ++tap) {
    const Coordinates place = instance.lhs_place(point.walk(form.taps, tap));
    sum = multiply_add(sum, instance.padded(place, instance.is_inside(place), zero),
                       weight_of(instance, translate_index(form.column, point), tap));
  }
  return Halide::cast(zero.type(), sum);
}

}  // namespace tilewright::ir
