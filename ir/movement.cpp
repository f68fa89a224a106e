#include "ir/movement.hpp"

#include <limits>

#include "core/error.hpp"
#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

using Halide::clamp;
using Halide::select;

/// An index from the data, counted from the end if negative, and kept inside the axis. Narrows `valid` to
/// where it was inside already.
Expr checked_index(const Expr& index, int64_t extent, Expr& valid) {
  const int size = static_cast<int>(extent);
  valid = valid && index >= -size && index < size;
  const Expr near = Halide::cast<int32_t>(clamp(index, -size, size - 1));
  return select(near < 0, near + size, near);
}

/// A float that is gathered from out of range is NaN, in case the caller reads it after the run has failed.
Expr gathered(const Expr& value, const Expr& valid) {
  return value.type().is_float()
             ? select(valid, value, literal(value.type(), std::numeric_limits<double>::quiet_NaN()))
             : value;
}

struct Mover {
  const Graph& graph;
  const Node& node;
  const Coordinates& at;
  const std::function<Expr(ValueId, const Coordinates&)>& read;

  const Shape& shape(int input) const { return graph.type(node.inputs[input]).shape; }
  Expr input(int index, const Coordinates& place) const { return read(node.inputs[index], place); }

  Expr operator()(const ops::Transpose& op) const {
    Coordinates source(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis) source[op.permutation[axis]] = at[axis];
    return input(0, source);
  }

  Expr operator()(const ops::Reshape& /*op*/) const {
    return input(0, unflatten(flatten(at, dense_strides(graph.type(node.outputs[0]).shape)), shape(0)));
  }

  Expr operator()(const ops::Broadcast& /*op*/) const {
    return input(0, Coordinates(at.end() - shape(0).size(), at.end()));
  }

  Expr operator()(const ops::Slice& op) const {
    Coordinates source;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      source.push_back(affine(at[axis], op.steps[axis], op.starts[axis]));
    }
    return input(0, source);
  }

  Expr operator()(const ops::Pad& op) const {
    Coordinates source = at;
    Expr inside = Halide::cast<bool>(true);
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (op.begin[axis] == 0 && op.end[axis] == 0) continue;
      const int size = static_cast<int>(shape(0)[axis]);
      const Expr position = affine(at[axis], 1, -op.begin[axis]);
      inside = inside && position >= 0 && position < size;
      if (op.mode == ops::PadMode::Wrap) {
        source[axis] = position % size;
      } else if (op.mode == ops::PadMode::Reflect && size > 1) {
        const Expr phase = position % (2 * size - 2);
        source[axis] = Halide::min(phase, 2 * size - 2 - phase);
      } else {
        source[axis] = clamp(position, 0, size - 1);
      }
    }
    if (op.mode != ops::PadMode::Constant) return input(0, source);
    return select(inside, input(0, source), input(1, Coordinates(shape(1).size(), 0)));
  }

  Expr operator()(const ops::Concat& op) const {
    Expr result;
    int start = 0;
    for (int part = 0; part < node.inputs.size(); ++part) {
      const int size = static_cast<int>(shape(part)[op.axis]);
      Coordinates source = at;
      source[op.axis] = clamp(at[op.axis] - start, 0, size - 1);
      result = part == 0 ? input(part, source) : select(at[op.axis] >= start, input(part, source), result);
      start += size;
    }
    return result;
  }

  Expr operator()(const ops::Resample& op) const {
    Expr sum;
    for (int tap = 0; tap < shape(1)[1]; ++tap) {
      Coordinates source = at;
      source[op.axis] = clamp(input(1, {at[op.axis], tap}), 0, static_cast<int>(shape(0)[op.axis]) - 1);
      const Expr term = multiply(input(2, {at[op.axis], tap}), input(0, source));
      sum = tap == 0 ? term : add(sum, term);
    }
    return sum;
  }

  Expr operator()(const ops::Gather& op) const {
    const auto first = at.begin() + op.axis;
    const auto last = first + shape(1).size();
    Coordinates source(at.begin(), first);
    Expr valid = Halide::cast<bool>(true);
    source.push_back(checked_index(input(1, Coordinates(first, last)), shape(0)[op.axis], valid));
    source.insert(source.end(), last, at.end());
    return gathered(input(0, source), valid);
  }

  Expr operator()(const ops::GatherElements& op) const {
    Coordinates source = at;
    Expr valid = Halide::cast<bool>(true);
    source[op.axis] = checked_index(input(1, at), shape(0)[op.axis], valid);
    return gathered(input(0, source), valid);
  }

  Expr operator()(const ops::GatherND& op) const {
    const auto last = at.begin() + shape(1).size() - 1;
    Coordinates source(at.begin(), at.begin() + op.batch_axes);
    Expr valid = Halide::cast<bool>(true);
    for (int part = 0; part < shape(1).back(); ++part) {
      Coordinates place(at.begin(), last);
      place.emplace_back(part);
      source.push_back(checked_index(input(1, place), shape(0)[op.batch_axes + part], valid));
    }
    source.insert(source.end(), last, at.end());
    return gathered(input(0, source), valid);
  }

  template <typename Other>
  Expr operator()(const Other& /*op*/) const {
    throw InternalError("{} cannot be inlined", op_name(node.op));
  }
};

}  // namespace

Expr moved_element(const Graph& graph, const Node& node, const Coordinates& at,
                   const std::function<Expr(ValueId, const Coordinates&)>& read) {
  // A broadcasting consumer passes its own coordinate for an axis of extent 1.
  Coordinates own = at;
  const Shape& shape = graph.type(node.outputs[0]).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = 0;
  }
  return std::visit(Mover{graph, node, own, read}, node.op);
}

}  // namespace tilewright::ir
