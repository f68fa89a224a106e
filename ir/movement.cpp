#include "ir/movement.hpp"

#include <limits>

namespace tilewright::te {
namespace {

/// The row-major position of a point of these axes.
Expr position_in(std::span<const Expr> axes) {
  Expr position = constant(0);
  for (const Expr& axis : axes) position = position * axis->count + axis;
  return position;
}

struct Definition {
  const std::vector<StageRef>& in;
  const Indices& at;

  Sizes shape(size_t input) const { return in[input]->type.sizes(); }

  Expr broadcast(size_t input) const {
    Indices place(at.end() - std::ssize(shape(input)), at.end());
    for (size_t axis = 0; axis < place.size(); ++axis) {
      if (shape(input)[axis] == 1) place[axis] = constant(0);
    }
    return read(in[input], place);
  }

  /// Unary, Binary, Select and Cast.
  Expr operator()(const auto& op) const {
    std::vector<Expr> operands(in.size());
    for (size_t input = 0; input < in.size(); ++input) operands[input] = broadcast(input);
    const Expr value = te::apply(op, operands);
    return cast(value, computed_as(value->dtype));
  }

  /// Only that of narrow weights is left for kernels.
  Expr operator()(const ops::Dequantize& op) const {
    const auto of_block = [&](size_t input) {
      Indices place;
      for (const Size& blocks : shape(input)) {
        const Expr& index = at[place.size()];
        place.push_back(blocks == 1              ? constant(0)
                        : blocks == index->count ? index
                                                 : index / (index->count / blocks));
      }
      return cast(read(in[input], place), DType::Float32);
    };
    return te::apply(ops::Binary{ops::BinaryKind::Mul, op.exact},
                     {cast(read(in[0], at), DType::Float32) - of_block(2), of_block(1)});
  }

  Expr operator()(const ops::Broadcast& /*op*/) const { return broadcast(0); }

  Expr operator()(const ops::Positions& /*op*/) const { return cast(at[0], DType::Int64); }

  Expr operator()(const ops::Extents& op) const {
    const auto value = [](const Size& size) {
      return size.is_fixed() ? constant(Tensor::from<int64_t>({}, {size.fixed()}))
                             : number(size, DType::Int64);
    };
    const Expr position = position_in(at);
    Expr result = value(op.values[0]);
    for (int64_t index = 1; index < std::ssize(op.values); ++index)
      result = select(below(position, index), result, value(op.values[index]));
    return result;
  }

  Expr operator()(const ops::Transpose& op) const {
    Indices place(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis) place[op.permutation[axis]] = at[axis];
    return read(in[0], place);
  }

  /// Leading axes that hold as many elements on both sides are a reshape of their own, and divide nothing
  /// that follows.
  Expr operator()(const ops::Reshape& /*op*/) const {
    const Sizes from = shape(0);
    Indices place;
    for (size_t first = 0; place.size() < from.size();) {
      const auto [taken, given] = shortest_match(from, place.size(), first);
      const Expr position = position_in(std::span(at).subspan(first, given - first));
      const Sizes part(from.begin() + std::ssize(place), from.begin() + static_cast<int64_t>(taken)),
          strides = part.strides();
      for (size_t axis = 0; axis < part.size(); ++axis) {
        const Expr line = strides[axis] == 1 ? position : position / strides[axis];
        place.push_back(part[axis] == 1                              ? constant(0)
                        : axis == 0 || line->stays_below(part[axis]) ? line
                                                                     : line % part[axis]);
      }
      first = given;
    }
    return read(in[0], place);
  }

  /// The ends of the fewest axes of the input, and of the output, that hold the same elements.
  std::pair<size_t, size_t> shortest_match(const Sizes& from, size_t from_start, size_t to_start) const {
    Size taken = 1;
    for (size_t from_end = from_start + 1; from_end < from.size(); ++from_end) {
      taken *= from[from_end - 1];
      Size given = 1;
      for (size_t to_end = to_start; to_end <= at.size(); ++to_end) {
        if (given == taken) return {from_end, to_end};
        if (to_end < at.size()) given *= at[to_end]->count;
      }
    }
    return {from.size(), at.size()};
  }

  Expr operator()(const ops::Slice& op) const {
    Indices place = at;
    for (size_t axis = 0; axis < at.size(); ++axis) place[axis] = at[axis] * op.steps[axis] + op.starts[axis];
    return read(in[0], place);
  }

  Expr operator()(const ops::Pad& op) const {
    Indices place = at;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      const Size last = shape(0)[axis] - 1;
      Expr& index = place[axis] = at[axis] - op.begin[axis];
      if (op.mode == ops::PadMode::Constant || op.begin[axis] + op.end[axis] == 0) continue;
      if (op.mode == ops::PadMode::Wrap) index = index % max(last + 1, 1);
      if (op.mode == ops::PadMode::Reflect && last != 0) {
        const Size period = max(2 * last, 1);
        index = apply(ops::BinaryKind::Min, index % period, period - index % period);
      }
      if (op.mode != ops::PadMode::Wrap) index = clip(index, 0, last);
    }
    return padded(in[0], place, read(in[1], Indices(shape(1).size(), constant(0))));
  }

  Expr operator()(const ops::Concat& op) const {
    Expr result = read(in[0], at);
    Indices place = at;
    Size start;
    for (size_t part = 1; part < in.size(); ++part) {
      start += shape(part - 1)[op.axis];
      place[op.axis] = at[op.axis] - start;
      result = select(below(at[op.axis], start), result, read(in[part], place));
    }
    return result;
  }

  /// The data at `place`, whose `count` indices from `first` on were looked up. They count from the end if
  /// negative. A float from out of range is NaN, in case the caller reads it after the run has failed.
  Expr gathered(Indices place, int64_t first, int64_t count = 1) const {
    Expr valid = constant(1, DType::Bool);
    for (int64_t axis = first; axis < first + count; ++axis) {
      const Size size = shape(0)[axis];
      valid = valid & within(place[axis], -size, size);
      const Expr near = cast(clip(place[axis], -size, size - 1), DType::Int32);
      place[axis] = clip(select(below(near, 0), near + size, near), 0, size - 1);
    }
    Expr value = read(in[0], place);
    if (!is_float(value->dtype)) return value;
    return select(valid, value, constant(std::numeric_limits<double>::quiet_NaN(), value->dtype));
  }

  Expr operator()(const ops::Gather& op) const {
    const auto first = at.begin() + op.axis, last = first + std::ssize(shape(1));
    Indices place(at.begin(), first);
    place.push_back(read(in[1], {first, last}));
    place.insert(place.end(), last, at.end());
    return gathered(place, op.axis);
  }

  Expr operator()(const ops::GatherElements& op) const {
    Indices place = at;
    place[op.axis] = read(in[1], at);
    return gathered(place, op.axis);
  }

  Expr operator()(const ops::GatherND& op) const {
    const auto last = at.begin() + std::ssize(shape(1)) - 1;
    Indices place(at.begin(), at.begin() + op.batch_axes), entry(at.begin(), last);
    entry.emplace_back();
    for (int part = 0; part < in[1]->type.shape.back(); ++part) {
      entry.back() = constant(part);
      place.push_back(read(in[1], entry));
    }
    place.insert(place.end(), last, at.end());
    return gathered(place, op.batch_axes, in[1]->type.shape.back());
  }
};

}  // namespace

Expr padded(const StageRef& source, const Indices& indices, const Expr& fill) {
  Expr inside;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Size extent = source->type.size(axis);
    if (indices[axis]->stays_below(extent)) continue;
    inside = inside ? inside & within(indices[axis], 0, extent) : within(indices[axis], 0, extent);
  }
  return inside ? select(inside, read(source, indices), fill) : read(source, indices);
}

Expr moved_element(const Op& op, const std::vector<StageRef>& inputs, const Indices& at) {
  return std::visit(Definition{inputs, at}, op);
}

}  // namespace tilewright::te
