#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "ops/shape_rules.hpp"
#include "relay_lite/builder.hpp"

namespace tilewright::build {
namespace {

/// The primitive that made `term` and that primitive's first input, if it was a `Primitive`.
template <typename Primitive>
std::optional<std::pair<Primitive, Term>> made_by(Term term) {
  const Graph& graph = term.builder().graph();
  const int producer = graph.value(term.id()).producer;
  const auto* op = producer < 0 ? nullptr : std::get_if<Primitive>(&graph.nodes()[producer].op);
  if (!op) return std::nullopt;
  return std::pair(*op, Term(term.builder(), graph.nodes()[producer].inputs[0]));
}

/// What `x` was dequantised from, if one scale serves all of it. Moving those integers instead of `x` keeps a
/// later convolution an integer one.
std::optional<QuantizedTerm> uniformly_quantized(Term x) {
  const std::optional<QuantizedTerm> source = x.builder().quantized_source(x);
  return source && source->quantization.scale.rank() == 0 && source->quantization.zero_point.rank() == 0
             ? source
             : std::nullopt;
}

/// Output axis i is axis sources[i] of `x`, or a new one where that is x.rank().
Term with_axes(Term x, const Integers& sources) {
  GraphBuilder& builder = x.builder();
  Shape extents = x.shape();
  if (!is_static(extents))
    return reshape_as(x,
                      gather(concat({shape_of(x), builder.integers({1})}, 0), builder.integers(sources), 0));
  extents.push_back(1);
  Shape shape;
  for (const int64_t source : sources) shape.push_back(extents[source]);
  return reshape(x, shape);
}

std::vector<bool> axis_flags(const Integers& axes, int64_t rank) {
  std::vector<bool> flags(rank);
  for (const int64_t axis : axes) {
    if (flags[normalize_axis(axis, rank)]) throw InputError("axis {} is given twice", axis);
    flags[normalize_axis(axis, rank)] = true;
  }
  return flags;
}

/// Extents as far as they are known, with kDynamic for the rest.
Shape known_shape(Term extents) {
  Shape shape;
  for (const std::optional<int64_t>& extent : extents.builder().known_elements(extents))
    shape.push_back(extent.value_or(kDynamic));
  return shape;
}

Term index_scalar(Term term) { return reshape(cast(term, DType::Int64), {}); }

}  // namespace

int64_t normalize_axis(int64_t index, int64_t rank) {
  if (index < -rank || index >= rank)
    throw InputError("there is no axis {} in a tensor of {} axes", index, rank);
  return index < 0 ? index + rank : index;
}

Integers axis_range(int64_t first, int64_t last) {
  Integers axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Term shape_of(Term x) { return x.builder().add(ops::ShapeOf{}, {x}); }

Term extent_of(Term x, int64_t axis) { return pick(shape_of(x), 0, x.axis(axis)); }

Term range(Term start, Term limit, Term step) {
  GraphBuilder& builder = start.builder();
  Terms bounds = {reshape(start, {}), reshape(limit, {}), reshape(step, {})};
  std::vector<double> values;
  for (Term& bound : bounds) {
    const std::optional<Tensor> value = builder.fix(bound);
    if (!value) break;
    bound = builder.table(*value);
    values.push_back(value->to_doubles()[0]);
  }
  if (values.size() == bounds.size() && values[2] != 0)
    check_table_entries((values[1] - values[0]) / values[2]);
  return builder.add(ops::Range{}, bounds);
}

Term iota(GraphBuilder& builder, int64_t count, DType dtype) {
  check_table_entries(static_cast<double>(count));
  Tensor numbers({DType::Int64, {std::max<int64_t>(count, 0)}});
  const std::span<int64_t> elements = numbers.values<int64_t>();
  std::iota(elements.begin(), elements.end(), 0);
  return builder.table(numbers.cast(dtype));
}

Term reshape(Term x, const Shape& shape) {
  if (const auto source = uniformly_quantized(x))
    return dequantize(reshape(source->stored, shape), source->quantization);
  if (const auto earlier = made_by<ops::Reshape>(x); earlier && is_static(earlier->second.shape()))
    x = earlier->second;
  const bool unchanged = x.shape() == shape && std::ranges::count(shape, kDynamic) <= 1;
  return unchanged ? x : x.builder().add(ops::Reshape{shape}, {x});
}

Term reshape_as(Term x, Term extents) {
  if (const auto fixed = x.builder().fix(extents)) return reshape(x, fixed->to_integers());
  const Shape shape = known_shape(extents);
  if (std::ranges::count(shape, kDynamic) == 1 && std::ranges::count(shape, 0) == 0) return reshape(x, shape);
  return x.builder().add(ops::DynamicReshape{shape}, {x, cast(extents, DType::Int64)});
}

Term flatten(Term x, int64_t axis) {
  const int64_t cut = axis == x.rank() ? axis : x.axis(axis);
  const auto product = [&](int64_t first, int64_t last) {
    const Term extents = slice(shape_of(x), 0, first, last);
    return reduce(ops::ReduceKind::Product, extents, {0});
  };
  return reshape_as(x, concat({product(0, cut), product(cut, kEnd)}, 0));
}

Term squeeze(Term x, const Integers& axes) {
  const Shape shape = x.shape();
  const std::vector<bool> dropped = axis_flags(axes, x.rank());
  Integers sources;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!dropped[axis]) {
      sources.push_back(axis);
    } else if (shape[axis] != 1 && shape[axis] != kDynamic) {
      throw InputError("cannot remove axis {} of {}", axis, to_string(shape));
    }
  }
  return axes.empty() ? x : with_axes(x, sources);
}

Term unsqueeze(Term x, const Integers& axes) {
  Integers sources;
  int64_t next = 0;
  for (const bool added : axis_flags(axes, x.rank() + std::ssize(axes)))
    sources.push_back(added ? x.rank() : next++);
  return axes.empty() ? x : with_axes(x, sources);
}

Term align(Term x, int64_t axis, int64_t rank) {
  if (axis < 0 || axis > rank - x.rank())
    throw InputError("{} does not fit at axis {} of a tensor of {} axes", to_string(x.type()), axis, rank);
  Integers added = axis_range(0, rank);
  added.erase(added.begin() + axis, added.begin() + axis + x.rank());
  return unsqueeze(x, added);
}

Term transpose(Term x, const Integers& permutation) {
  Integers order;
  for (const int64_t axis : permutation) order.push_back(x.axis(axis));
  if (order == axis_range(0, x.rank())) return x;
  if (const auto source = x.builder().quantized_source(x)) {
    const auto moved = [&](Term term) {
      return term.rank() == 0 ? term : transpose(align(term, x.rank() - term.rank(), x.rank()), order);
    };
    return dequantize(moved(source->stored),
                      {moved(source->quantization.scale), moved(source->quantization.zero_point)});
  }
  if (const auto earlier = made_by<ops::Transpose>(x)) {
    for (int64_t& axis : order) axis = earlier->first.permutation[axis];
    return transpose(earlier->second, order);
  }
  return x.builder().add(ops::Transpose{order}, {x});
}

Term move_axis(Term x, int64_t from, int64_t to) {
  Integers order = axis_range(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Term broadcast(Term x, const Shape& shape) {
  if (!is_static(shape)) throw InputError("the shape {} has a negative extent", to_string(shape));
  const Shape result = broadcast_shapes(x.shape(), shape);
  if (result == x.shape()) return x;
  if (is_static(result)) return x.builder().add(ops::Broadcast{result}, {x});
  return x.builder().add(ops::DynamicBroadcast{result}, {x, x.builder().integers(shape)});
}

Term broadcast_as(Term x, Term extents) {
  if (const auto fixed = x.builder().fix(extents)) return broadcast(x, fixed->to_integers());
  return x.builder().add(ops::DynamicBroadcast{broadcast_shapes(x.shape(), known_shape(extents))},
                         {x, cast(extents, DType::Int64)});
}

Term tile(Term x, int64_t axis, Term repeats) {
  axis = x.axis(axis);
  const Term count = reshape(cast(repeats, DType::Int64), {1});
  if (const auto fixed = x.builder().fix(count); fixed && fixed->to_integers()[0] == 1) return x;
  const auto ones = [&](int64_t length) { return x.builder().integers(Integers(length, 1)); };
  const Term copies = broadcast_as(unsqueeze(x, {axis}), concat({count, ones(x.rank() - axis)}, 0));
  return reshape_as(copies, shape_of(x) * concat({ones(axis), count, ones(x.rank() - axis - 1)}, 0));
}

Term slice(Term x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  GraphBuilder& builder = x.builder();
  if (const auto source = uniformly_quantized(x))
    return dequantize(slice(source->stored, axis, start, end, step), source->quantization);
  axis = x.axis(axis);
  ops::Slice op = {Integers(x.rank(), 0), Integers(x.rank(), 1), x.shape()};
  if (op.shape[axis] == kDynamic) {
    const auto bound = [&](int64_t value) { return index_scalar(builder.integers({value})); };
    return builder.add(ops::DynamicSlice{axis}, {x, bound(start), bound(end), bound(step)});
  }
  const AxisSlice part = clamp_slice(op.shape[axis], start, end, step);
  if (part.count == op.shape[axis] && part.step == 1) return x;
  if (const auto earlier = made_by<ops::Slice>(x)) {
    op.starts = earlier->first.starts;
    op.steps = earlier->first.steps;
    x = earlier->second;
  }
  op.starts[axis] += part.start * op.steps[axis];
  op.steps[axis] *= part.step;
  op.shape[axis] = part.count;
  return builder.add(op, {x});
}

Term slice_between(Term x, int64_t axis, Term start, Term end, Term step) {
  const Terms inputs = {x, index_scalar(start), index_scalar(end), index_scalar(step)};
  if (const auto fixed = x.builder().fix(stack({inputs[1], inputs[2], inputs[3]}, 0))) {
    const Integers bounds = fixed->to_integers();
    return slice(x, axis, bounds[0], bounds[1], bounds[2]);
  }
  return x.builder().add(ops::DynamicSlice{x.axis(axis)}, inputs);
}

Term pick(Term x, int64_t axis, int64_t index) {
  const int64_t extent = x.extent(axis);
  if (index < -extent || index >= extent)
    throw InputError("index {} is out of range for an extent of {}", index, extent);
  return squeeze(slice(x, axis, index, index == -1 ? kEnd : index + 1), {axis});
}

Term reverse(Term x, int64_t axis) { return slice(x, axis, -1, -kEnd, -1); }

Terms split(Term x, int64_t axis, const Integers& extents) {
  Terms parts;
  int64_t start = 0;
  for (const int64_t extent : extents) {
    if (extent < 0 || extent > kMaxTensorElements)
      throw InputError("a part cannot have the extent {}", extent);
    parts.push_back(slice(x, axis, start, start + extent));
    start += extent;
  }
  const int64_t whole = x.shape()[x.axis(axis)];
  if (whole != kDynamic && start != whole)
    throw InputError("the parts add up to {}, but the axis has {} elements", start, whole);
  return parts;
}

Terms split_evenly(Term x, int64_t axis, int64_t parts) {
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

Term pad(Term x, const Integers& begin, const Integers& end, ops::PadMode mode, const Operand& fill) {
  if (std::ssize(begin) != x.rank() || std::ssize(end) != x.rank())
    throw InputError("expected {} pads for {}, got {}", 2 * x.rank(), to_string(x.type()),
                     begin.size() + end.size());
  ops::Pad op = {mode, begin, end};
  bool pads = false;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto cropped = [](int64_t width) { return -std::clamp<int64_t>(width, -kMaxTensorElements, 0); };
    if (const int64_t extent = x.shape()[axis];
        extent != kDynamic && cropped(begin[axis]) + cropped(end[axis]) > extent)
      throw InputError("the pads {} and {} crop more than the {} elements of axis {}", begin[axis], end[axis],
                       extent, axis);
    if (begin[axis] < 0) x = slice(x, axis, cropped(begin[axis]), kEnd);
    if (end[axis] < 0) x = slice(x, axis, 0, end[axis]);
    op.begin[axis] = std::max<int64_t>(begin[axis], 0);
    op.end[axis] = std::max<int64_t>(end[axis], 0);
    pads = pads || begin[axis] > 0 || end[axis] > 0;
  }
  if (!pads) return x;
  if (const auto source = uniformly_quantized(x); source && fill.number == 0)
    return dequantize(pad(source->stored, op.begin, op.end, mode, source->quantization.zero_point),
                      source->quantization);
  return x.builder().add(
      op, {x, fill.number ? x.builder().scalar(*fill.number, x.dtype()) : reshape(fill.term, {})});
}

Term pad_axis(Term x, int64_t axis, int64_t begin, int64_t end, const Operand& fill) {
  Integers begins(x.rank()), ends(x.rank());
  begins[x.axis(axis)] = begin;
  ends[x.axis(axis)] = end;
  return pad(x, begins, ends, ops::PadMode::Constant, fill);
}

Term gather(Term data, Term indices, int64_t axis) {
  const int64_t extent = data.shape()[data.axis(axis)];
  if (const auto known = indices.constant(); known && extent != kDynamic && !is_float(known->dtype())) {
    const Integers positions = known->to_integers();
    for (const int64_t index : positions) {
      if (index < -extent || index >= extent)
        throw InputError("index {} is out of range for an extent of {}", index, extent);
    }
    if (indices.rank() == 0) return pick(data, axis, positions[0]);
    if (indices.shape() == Shape{1})
      return slice(data, axis, positions[0], positions[0] == -1 ? kEnd : positions[0] + 1);
  }
  return data.builder().add(ops::Gather{data.axis(axis)}, {data, indices});
}

Term gather_elements(Term data, Term indices, int64_t axis) {
  return data.builder().add(ops::GatherElements{data.axis(axis)}, {data, indices});
}

Term scatter_nd(Term data, Term indices, Term updates, ops::ScatterKind kind) {
  GraphBuilder& builder = data.builder();
  const Term scattered = builder.add(ops::ScatterND{kind}, {data, indices, updates});
  if (kind != ops::ScatterKind::Replace || !indices.constant() || scattered.constant() ||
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

Term depth_to_space(Term x, int64_t block, bool channel_major) {
  if (x.rank() != 4 || block < 1 || x.extent(1) % block != 0 || x.extent(1) / block % block != 0)
    throw InputError("the channels of {} do not make blocks of {} by {}", to_string(x.type()), block, block);
  const int64_t channels = x.extent(1) / block / block;
  const int64_t height = x.extent(2), width = x.extent(3);
  const Term blocks =
      channel_major ? transpose(reshape(x, {-1, channels, block, block, height, width}), {0, 1, 4, 2, 5, 3})
                    : transpose(reshape(x, {-1, block, block, channels, height, width}), {0, 3, 4, 1, 5, 2});
  return reshape(blocks, {x.shape()[0], channels, height * block, width * block});
}

Term space_to_depth(Term x, int64_t block) {
  if (x.rank() != 4 || block < 1 || x.extent(2) % block != 0 || x.extent(3) % block != 0)
    throw InputError("{} does not divide into blocks of {} by {}", to_string(x.type()), block, block);
  const int64_t height = x.extent(2) / block, width = x.extent(3) / block;
  const Term blocks =
      transpose(reshape(x, {-1, x.extent(1), height, block, width, block}), {0, 3, 5, 1, 2, 4});
  return reshape(blocks, {x.shape()[0], x.extent(1) * block * block, height, width});
}

}  // namespace tilewright::build
