// Slices, joins, pads and gathers.
#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "ops/shape_rules.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/builder/origins.hpp"

namespace tilewright::build {
namespace {

Term index_scalar(Term term) { return reshape(cast(term, DType::Int64), {}); }

Term sliced(Term x, int64_t axis, const LiveSlice& part) {
  if (const auto source = uniformly_quantized(x))
    return dequantize(sliced(source->stored, axis, part), source->quantization);
  ops::Slice op = {Sizes(x.rank(), 0), Integers(x.rank(), 1), x.sizes()};
  if (part.count == op.shape[axis] && part.step == 1 && part.start == 0) return x;
  std::ranges::replace(op.shape, Size::unknown(), Size(kDynamic));
  // A run checks a live slice against the tensor that it is of.
  if (const auto earlier = made_by<ops::Slice>(x); earlier &&
                                                   Sizes{part.start, part.count, op.shape[axis]}.is_fixed() &&
                                                   earlier->first.starts.is_fixed()) {
    op.starts = earlier->first.starts;
    op.steps = earlier->first.steps;
    x = earlier->second;
  }
  op.starts[axis] += part.start * op.steps[axis];
  op.steps[axis] *= part.step;
  op.shape[axis] = part.count;
  return x.builder().add(op, {x});
}

/// The element that an Edge, Wrap or Reflect pad repeats at each of `places`.
Term padded_source(Term places, Term extent, ops::PadMode mode) {
  const Term last = extent - 1;
  if (mode == ops::PadMode::Edge) return clip(places, 0, last);
  if (mode == ops::PadMode::Wrap) return binary(ops::BinaryKind::Mod, places, extent);
  return last - abs(binary(ops::BinaryKind::Mod, places, last * 2) - last);
}

}  // namespace

Term slice(Term x, int64_t axis, const Size& start, const Size& end, int64_t step) {
  GraphBuilder& builder = x.builder();
  axis = x.axis(axis);
  const Size extent = x.type().size(axis);
  if (!extent.is_known()) {
    if (const auto source = uniformly_quantized(x))
      return dequantize(slice(source->stored, axis, start, end, step), source->quantization);
    return builder.add(ops::DynamicSlice{axis},
                       {x, builder.number(start), builder.number(end), builder.number(step)});
  }
  // The lowest integer has no negation.
  return sliced(x, axis, clamp_live_slice(extent, max(start, -kEnd), max(end, -kEnd), step));
}

Term part_of(Term x, int64_t axis, const Size& start, const Size& count) {
  if (!x.type().size(x.axis(axis)).is_known()) return slice(x, axis, start, start + count);
  return sliced(x, x.axis(axis), {start, 1, count});
}

Term slice_between(Term x, int64_t axis, Term start, Term end, Term step) {
  const Terms inputs = {x, index_scalar(start), index_scalar(end), index_scalar(step)};
  const Sizes bounds = x.builder().sizes_in(stack({inputs[1], inputs[2], inputs[3]}, 0));
  if (!bounds.is_known() || !bounds[2].is_fixed())
    return x.builder().add(ops::DynamicSlice{x.axis(axis)}, inputs);
  // A loop's body takes a part of one length on each trip, which clamping would hide.
  if (const Size count = bounds[1] - bounds[0];
      !x.builder().open_loops.empty() && bounds[0].is_live() && bounds[0].least() >= 0 && bounds[2] == 1 &&
      count.is_fixed() && count.fixed() > 0 && bounds[1].most() <= x.type().size(x.axis(axis)).most())
    return part_of(x, axis, bounds[0], count);
  return slice(x, axis, bounds[0], bounds[1], bounds[2].fixed());
}

Term pick(Term x, int64_t axis, const Size& index) {
  const Size extent = x.type().size(x.axis(axis));
  if (!extent.is_known()) return x.builder().add(ops::Gather{x.axis(axis)}, {x, x.builder().number(index)});
  if (index.most() < -extent.most() || index.least() >= extent.most())
    throw InputError("index {} is out of range for an extent of {}", to_string(index), to_string(extent));
  return squeeze(part_of(x, axis, index + extent * is_positive(-index), 1), {axis});
}

Term reverse(Term x, int64_t axis) { return slice(x, axis, -1, -kEnd, -1); }

Terms split(Term x, int64_t axis, const Sizes& extents) {
  for (const Size& extent : extents) {
    if (extent.most() < 0 || extent.most() > kMaxTensorElements)
      throw InputError("a part cannot have the extent {}", to_string(extent));
  }
  Sizes shape = x.sizes();
  const Size total = std::accumulate(extents.begin(), extents.end(), Size(0)),
             whole = std::exchange(shape[x.axis(axis)], total);
  if (const Size gap = whole - total; gap.least() > 0 || gap.most() < 0)
    throw InputError("the parts add up to {}, but the axis has {} elements", to_string(total),
                     to_string(whole));
  // The reshape fails as it runs if they do not add up.
  if (x.type().is_bounded()) x = reshape(x, shape);
  Terms parts;
  Size start;
  for (const Size& extent : extents) {
    parts.push_back(extent == 0 ? slice(x, axis, 0, 0) : part_of(x, axis, start, extent));
    start += extent;
  }
  return parts;
}

Terms split_evenly(Term x, int64_t axis, int64_t parts) {
  if (x.shape()[x.axis(axis)] == kDynamic && parts >= 1 && parts <= kMaxGraphNodes) {
    // The reshape fails as it runs if the extent does not divide.
    const Term stacked = reshape_axes(x, x.axis(axis), x.axis(axis) + 1, {parts, -1});
    Terms pieces;
    for (int64_t part = 0; part < parts; ++part) pieces.push_back(pick(stacked, x.axis(axis), part));
    return pieces;
  }
  if (parts < 1 || parts > kMaxGraphNodes || x.extent(axis) % parts != 0)
    throw InputError("{} elements do not divide into {} parts", x.extent(axis), parts);
  return split(x, axis, Integers(parts, x.extent(axis) / parts));
}

Term concat(const Terms& parts, int64_t axis) {
  if (parts.empty()) throw InputError("there is nothing to concatenate");
  // PyTorch lets an empty vector stand in any concatenation.
  Terms filled = parts;
  std::erase_if(filled, [](Term part) { return part.shape() == Shape{0}; });
  if (filled.empty()) return parts[0];
  const Term first = filled[0];
  std::erase_if(filled, [&](Term part) { return part.shape()[part.axis(axis)] == 0; });
  if (filled.size() <= 1) return filled.empty() ? first : filled[0];
  return first.builder().add(ops::Concat{first.axis(axis)}, filled);
}

Term stack(const Terms& parts, int64_t axis) {
  Terms slices;
  for (const Term& part : parts) slices.push_back(unsqueeze(part, {axis}));
  return concat(slices, axis);
}

Term pad(Term x, const Sizes& begin, const Sizes& end, ops::PadMode mode, const Operand& fill) {
  if (std::ssize(begin) != x.rank() || std::ssize(end) != x.rank())
    throw InputError("expected {} pads for {}, got {}", 2 * x.rank(), to_string(x.type()),
                     begin.size() + end.size());
  ops::Pad op = {mode, begin, end};
  bool pads = false;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto cropped = [](const Size& width) { return max(-max(width, -kMaxTensorElements), 0); };
    const Size front = cropped(begin[axis]), back = cropped(end[axis]), extent = x.type().size(axis);
    if ((front + back).least() > extent.most())
      throw InputError("the pads {} and {} crop more than the {} elements of axis {}", to_string(begin[axis]),
                       to_string(end[axis]), to_string(extent), axis);
    if (front + back != 0)
      x = extent.is_known() ? slice(x, axis, front, extent - back)
                            : slice(x, axis, front, back == 0 ? Size(kEnd) : -back);
    op.begin[axis] = max(begin[axis], 0);
    op.end[axis] = max(end[axis], 0);
    pads = pads || op.begin[axis] != 0 || op.end[axis] != 0;
  }
  if (!pads) return x;
  if (const auto source = uniformly_quantized(x); source && fill.number == 0)
    return dequantize(pad(source->stored, op.begin, op.end, mode, source->quantization.zero_point),
                      source->quantization);
  return x.builder().add(
      op, {x, fill.number ? x.builder().scalar(*fill.number, x.dtype()) : reshape(fill.term, {})});
}

Term pad_by(Term x, Term begin, Term end, ops::PadMode mode, const Operand& fill) {
  GraphBuilder& builder = x.builder();
  if (const auto first = builder.fix(begin), last = builder.fix(end); first && last)
    return pad(x, first->to_integers(), last->to_integers(), mode, fill);
  if (begin.shape() != Shape{x.rank()} || end.shape() != Shape{x.rank()})
    throw InputError("expected {} pads for {}", 2 * x.rank(), to_string(x.type()));
  if (const Sizes first = builder.known(begin)->sizes(), last = builder.known(end)->sizes();
      first.is_known() && last.is_known())
    return pad(x, first, last, mode, fill);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Term before = pick(begin, 0, axis), after = pick(end, 0, axis), extent = extent_of(x, axis);
    if (const Sizes widths = {builder.known(before)->sizes()[0], builder.known(after)->sizes()[0]};
        widths.is_known()) {
      Sizes begins(x.rank()), ends(x.rank());
      begins[axis] = widths[0];
      ends[axis] = widths[1];
      x = pad(x, begins, ends, mode, fill);
      continue;
    }
    const Term places = range(-before, extent + after, builder.scalar(1, DType::Int64));
    x = mode == ops::PadMode::Constant
            ? gather(pad_axis(x, axis, 1, 1, fill), clip(places, -1, extent) + 1, axis)
            : gather(x, padded_source(places, extent, mode), axis);
  }
  return x;
}

Term pad_axis(Term x, int64_t axis, const Size& begin, const Size& end, const Operand& fill) {
  Sizes begins(x.rank()), ends(x.rank());
  begins[x.axis(axis)] = begin;
  ends[x.axis(axis)] = end;
  return pad(x, begins, ends, ops::PadMode::Constant, fill);
}

Term gather(Term data, Term indices, int64_t axis) {
  const Size extent = data.type().size(data.axis(axis));
  if (extent.is_known() && !is_float(indices.dtype())) {
    const std::optional<Tensor> fixed = indices.constant();
    for (const int64_t index : fixed ? fixed->to_integers() : Integers()) {
      if (index < -extent.most() || index >= extent.most())
        throw InputError("index {} is out of range for an extent of {}", index, to_string(extent));
    }
    if (indices.rank() == 0 || indices.shape() == Shape{1}) {
      const Size index = fixed ? Size(fixed->to_integers()[0]) : data.builder().known(indices)->sizes()[0];
      if (index.is_known())
        return indices.rank() == 0 ? pick(data, axis, index)
                                   : part_of(data, axis, index + extent * is_positive(-index), 1);
    }
  }
  return data.builder().add(ops::Gather{data.axis(axis)}, {data, indices});
}

Term gather_elements(Term data, Term indices, int64_t axis) {
  return data.builder().add(ops::GatherElements{data.axis(axis)}, {data, indices});
}

Term scatter_nd(Term data, Term indices, Term updates, ops::ScatterKind kind) {
  GraphBuilder& builder = data.builder();
  const Term scattered = builder.add(ops::ScatterND{kind}, {data, indices, updates});
  if (kind != ops::ScatterKind::Replace || !indices.constant() || scattered.is_constant() ||
      !is_static(data.shape()) || !is_static(updates.shape()))
    return scattered;
  // With known indices it is a gather, which targets have kernels for: scatter the updates' positions
  // instead.
  const Shape shape = data.shape();
  const Shape indexed(shape.begin(), shape.begin() + indices.extent(-1));
  const int64_t rows = element_count(indexed);
  const Shape tuples = pick(indices, -1, 0).shape();
  if (rows + element_count(tuples) > kMaxTableEntries) return scattered;
  const Term positions = reshape(iota(builder, element_count(tuples)) + static_cast<double>(rows), tuples);
  const Term sources =
      builder.add(ops::ScatterND{}, {reshape(iota(builder, rows), indexed), indices, positions});
  const Term both = concat({reshape(data, {rows, -1}), reshape(updates, {element_count(tuples), -1})}, 0);
  return reshape(gather(both, reshape(sources, {rows}), 0), shape);
}

}  // namespace tilewright::build
