// Extents, and the functions that give a tensor other axes.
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

/// Output axis i is axis sources[i] of `x`, or a new one where that is x.rank().
Term with_axes(Term x, const Integers& sources) {
  GraphBuilder& builder = x.builder();
  Sizes extents = x.sizes();
  if (!extents.is_known())
    return reshape_as(x,
                      gather(concat({shape_of(x), builder.integers({1})}, 0), builder.integers(sources), 0));
  extents.emplace_back(1);
  Sizes shape;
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

/// How many steps of a range that follows from extents fit; unknown for any other range.
Size live_count(Term start, Term limit, Term step) {
  GraphBuilder& builder = start.builder();
  if (!step.constant() || step.constant()->to_doubles()[0] == 0) return Size::unknown();
  if (is_float(step.dtype()))
    return max(
        builder.known(cast(unary(ops::UnaryKind::Ceil, (limit - start) / step), DType::Int64))->sizes()[0],
        0);
  return max(-((builder.known(start)->sizes()[0] - builder.known(limit)->sizes()[0]) /
               builder.known(step)->sizes()[0]),
             0);
}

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
  if (const Size count =
          values.size() == bounds.size() ? Size::unknown() : live_count(bounds[0], bounds[1], bounds[2]);
      count.is_known())
    return iota(builder, count, start.dtype()) * bounds[2] + bounds[0];
  return builder.add(ops::Range{}, bounds);
}

Term iota(GraphBuilder& builder, const Size& count, DType dtype) {
  if (count.is_live()) return cast(builder.add(ops::Positions{count}, {}), dtype);
  check_table_entries(static_cast<double>(count.fixed()));
  Tensor numbers({DType::Int64, {std::max<int64_t>(count.fixed(), 0)}});
  const std::span<int64_t> elements = numbers.values<int64_t>();
  std::iota(elements.begin(), elements.end(), 0);
  return builder.table(numbers.cast(dtype));
}

Term positions_along(Term x, int64_t axis, DType dtype) {
  GraphBuilder& builder = x.builder();
  const Size extent = x.type().size(x.axis(axis));
  return align(extent.is_known()
                   ? iota(builder, extent, dtype)
                   : cast(range(builder.number(0), extent_of(x, axis), builder.number(1)), dtype),
               x.axis(axis), x.rank());
}

Term reshape(Term x, const Sizes& shape) {
  if (const auto source = uniformly_quantized(x))
    return dequantize(reshape(source->stored, shape), source->quantization);
  if (const auto earlier = made_by<ops::Reshape>(x); earlier && earlier->second.type().is_bounded())
    x = earlier->second;
  const auto is_kept = [](const Size& own, const Size& wanted) {
    return wanted == kDynamic || wanted == own;
  };
  const bool unchanged =
      std::ranges::equal(x.sizes(), shape, is_kept) && std::ranges::count(shape, Size(kDynamic)) <= 1;
  return unchanged ? x : x.builder().add(ops::Reshape{shape}, {x});
}

Term reshape_as(Term x, Term extents) {
  Sizes sizes = x.builder().sizes_in(extents);
  if (sizes.is_known()) return reshape(x, sizes);
  const Shape shape = TensorType::of({}, sizes).shape;
  std::ranges::replace(sizes, Size::unknown(), Size(kDynamic));
  if (std::ranges::count(sizes, Size(kDynamic)) == 1 && std::ranges::count(shape, 0) == 0)
    return reshape(x, sizes);
  return x.builder().add(ops::DynamicReshape{shape}, {x, cast(extents, DType::Int64)});
}

Term reshape_axes(Term x, int64_t first, int64_t last, const Sizes& extents) {
  if (first < 0 || last < first || last > x.rank())
    throw InputError("{} has no axes from {} to {}", to_string(x.shape()), first, last);
  const Term shape = shape_of(x);
  return reshape_as(
      x, concat({slice(shape, 0, 0, first), x.builder().sizes(extents), slice(shape, 0, last, kEnd)}, 0));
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

Term squeeze(Term x) {
  Integers axes = axis_range(0, x.rank());
  std::erase_if(axes, [shape = x.shape()](int64_t axis) { return shape[axis] != 1; });
  return squeeze(x, axes);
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

Term broadcast(Term x, const Sizes& shape) {
  if (!is_static(shape.most()))
    throw InputError("the shape {} has a negative extent", to_string(shape.most()));
  const TensorType result = TensorType::of(x.dtype(), broadcast_sizes(shape, x.sizes()));
  if (result == x.type() && (result.is_bounded() || shape.is_fixed())) return x;
  if (result.is_bounded()) return x.builder().add(ops::Broadcast{result.sizes()}, {x});
  return x.builder().add(ops::DynamicBroadcast{result.shape}, {x, x.builder().sizes(shape)});
}

Term broadcast_as(Term x, Term extents) {
  const Sizes sizes = x.builder().sizes_in(extents);
  if (sizes.is_known()) return broadcast(x, sizes);
  return x.builder().add(ops::DynamicBroadcast{broadcast_shapes(x.shape(), TensorType::of({}, sizes).shape)},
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

Term depth_to_space(Term x, int64_t block, bool channel_major) {
  if (x.rank() != 4 || block < 1 || block > INT32_MAX || (x.size(1) % (block * block)).least() > 0)
    throw InputError("the channels of {} do not make blocks of {} by {}", to_string(x.type()), block, block);
  const Size channels = x.size(1) / (block * block);
  const Size batch = x.type().is_bounded() ? x.size(0) : -1, height = x.size(2), width = x.size(3);
  const Term blocks =
      channel_major
          ? transpose(reshape(x, {batch, channels, block, block, height, width}), {0, 1, 4, 2, 5, 3})
          : transpose(reshape(x, {batch, block, block, channels, height, width}), {0, 3, 4, 1, 5, 2});
  return reshape(blocks, {batch, channels, height * block, width * block});
}

Term space_to_depth(Term x, int64_t block) {
  if (x.rank() != 4 || block < 1 || (x.size(2) % block).least() > 0 || (x.size(3) % block).least() > 0)
    throw InputError("{} does not divide into blocks of {} by {}", to_string(x.type()), block, block);
  const Size batch = x.type().is_bounded() ? x.size(0) : -1, height = x.size(2) / block,
             width = x.size(3) / block;
  const Term blocks =
      transpose(reshape(x, {batch, x.size(1), height, block, width, block}), {0, 3, 5, 1, 2, 4});
  return reshape(blocks, {batch, x.size(1) * block * block, height, width});
}

}  // namespace tilewright::build
