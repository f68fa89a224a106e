#include "ir/contraction.hpp"

#include <utility>

#include "ir/convolution.hpp"
#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

Contraction matmul(Operands& operands, const Node& node) {
  const Graph& graph = operands.graph();
  const ValueId left = node.inputs[0];
  const ValueId right = node.inputs[1];
  const Shape& output = graph.type(node.outputs[0]).shape;
  const Shape& right_shape = graph.type(right).shape;
  const size_t rank = output.size();
  // Batch axes that share one rhs are just more rows.
  std::vector<int> batch_axes;
  std::vector<int> row_axes;
  for (int axis = 0; axis + 1 < rank; ++axis) {
    (axis + 2 < rank && right_shape[axis] != 1 ? batch_axes : row_axes).push_back(axis);
  }
  const AxisGroup batches(output, batch_axes);
  const AxisGroup rows(output, row_axes);
  const auto place = [=](const Expr& batch, const Expr& row, const Expr& last) {
    Coordinates at(rank);
    batches.assign(batch, at);
    rows.assign(row, at);
    at.back() = last;
    return at;
  };

  Contraction result{.batches = batches.size(),
                     .rows = rows.size(),
                     .columns = static_cast<int>(output.back()),
                     .depth = static_cast<int>(right_shape[rank - 2])};
  result.lhs_is_packed = operands.layout_of(left).strides.back() == 1;
  result.lhs = [=, &operands](const Expr& batch, const Expr& row, const Expr&, const Expr& k) {
    return operands.at(left, place(batch, row, k));
  };
  result.rhs = [=, &operands](const Expr& batch, const Expr& column, const Expr&, const Expr& k) {
    Coordinates at = place(batch, 0, column);
    at[rank - 2] = k;
    return operands.at(right, at);
  };
  result.finish = [=, &operands](const Expr& sum, const Expr& batch, const Expr& row, const Expr& column) {
    return operands.finish(place(batch, row, column), sum);
  };
  if (const auto& constant = graph.value(right).constant) {
    result.weights = [values = *constant, count = result.batches, columns = result.columns] {
      WeightMatrix matrix{values, {}, columns, 1};
      for (int batch = 0; batch < count; ++batch) matrix.starts.push_back(batch * (values.size() / count));
      return matrix;
    };
  }
  result.lhs_is_costly = !operands.is_input(left) || operands.layout_of(left).storage == DType::Float16;
  result.stage_lhs = [=, &operands](bool packed) {
    const std::vector<int64_t> no_padding(rank, 0);
    const auto [copy, staged] = stage_padded(operands, left, no_padding, operands.graph().type(left).shape,
                                             packed ? std::optional<int>(rank - 1) : std::nullopt);
    const Contraction::Factor factor = [=, staged = staged](const Expr& batch, const Expr& row, const Expr&,
                                                            const Expr& k) {
      return staged(place(batch, row, k));
    };
    return std::pair(copy, factor);
  };
  return result;
}

}  // namespace

Contraction as_contraction(Operands& operands) {
  const Node& node = *operands.anchor();
  Contraction result =
      std::holds_alternative<ops::MatMul>(node.op) ? matmul(operands, node) : convolution(operands, node);
  result.operand = operands.graph().type(node.inputs[0]).dtype;
  result.result = operands.graph().type(node.outputs[0]).dtype;
  result.lhs_taps = operands.inlined_taps();
  result.half_storage = operands.stored_as(result.operand) != result.operand;
  return result;
}

PackedRhs pack_rhs(Operands& operands, const Contraction& contraction, int block, int padded_depth,
                   int steps) {
  const WeightPacking packing{contraction.batches,
                              contraction.taps,
                              contraction.depth,
                              contraction.columns,
                              block,
                              padded_depth,
                              steps};

  const Shape shape = {packing.batches, packing.blocks(), steps, block};
  PackedRhs packed;
  int buffer = 0;
  if (contraction.weights) {
    buffer =
        operands.add_weights(contraction.operand, shape[0] * shape[1], shape[2] * shape[3],
                             [weights = contraction.weights, packing] { return pack(weights(), packing); });
  } else {
    buffer = operands.add_scratch(operands.stored_as(contraction.operand), packing.elements());
    const auto element = [=, &operands, rhs = contraction.rhs](const Expr& inner, const Expr& row) {
      const Coordinates at = unflatten(row, {shape[0], shape[1], shape[2]});
      const Expr column = at[1] * block + inner;
      const Expr tap = at[2] / padded_depth;
      const Expr k = at[2] % padded_depth;
      const Expr value = rhs(at[0], Halide::min(column, packing.columns - 1),
                             Halide::min(tap, packing.taps - 1), Halide::min(k, packing.depth - 1));
      const Expr inside = column < packing.columns && tap < packing.taps && k < packing.depth;
      return operands.store(buffer, row * block + inner,
                            Halide::select(inside, value, literal(value.type(), 0)));
    };
    packed.packer =
        Map{.columns = block, .rows = static_cast<int>(packing.elements() / block), .element = element};
  }
  packed.at = [=, &operands](const Expr& batch, const Expr& panel, const Expr& step, const Expr& column) {
    return operands.load_row(buffer, affine(batch, shape[1]) + panel, shape[2] * block,
                             step * block + column);
  };
  return packed;
}

std::pair<Contraction, Map> split_depth(Operands& operands, const Contraction& whole, int parts) {
  const Shape shape = {whole.batches * parts, whole.rows, whole.columns};
  const DType partial = whole.result == DType::Float16 ? DType::Float32 : whole.result;
  const int scratch = operands.add_scratch(partial, element_count(shape));
  const int depth = whole.depth / parts;
  const auto part_of = [=](const Contraction::Factor& factor) -> Contraction::Factor {
    return [=](const Expr& batch, const Expr& index, const Expr& tap, const Expr& k) {
      return factor(batch / parts, index, tap, batch % parts * depth + k);
    };
  };

  Contraction part = whole;
  part.batches *= parts;
  part.depth = depth;
  part.lhs = part_of(whole.lhs);
  part.rhs = part_of(whole.rhs);
  part.lhs_is_costly = false;
  part.stage_lhs = nullptr;
  part.finish = [=, &operands](const Expr& sum, const Expr& batch, const Expr& row, const Expr& column) {
    return operands.store(scratch, flatten({batch, row, column}, dense_strides(shape)), sum);
  };
  if (whole.weights) {
    part.weights = [=, weights = whole.weights, taps = whole.taps] {
      WeightMatrix matrix = weights();
      const std::vector<int64_t> starts = std::exchange(matrix.starts, {});
      for (int64_t batch = 0; batch < shape[0]; ++batch) {
        for (int tap = 0; tap < taps; ++tap) {
          const int64_t start = starts[batch / parts * taps + tap];
          matrix.starts.push_back(start < 0 ? start : start + batch % parts * depth * matrix.depth_stride);
        }
      }
      return matrix;
    };
  }

  const auto total = [=, &operands, finish = whole.finish](const Expr& column, const Expr& row) {
    const Coordinates at = unflatten(row, {shape[0] / parts, shape[1]});
    Expr sum;
    for (int index = 0; index < parts; ++index) {
      const Expr term =
          operands.load(scratch, flatten({at[0] * parts + index, at[1], column}, dense_strides(shape)));
      sum = index == 0 ? term : add(sum, term);
    }
    return finish(sum, at[0], at[1], column);
  };
  return {part, Map{.columns = whole.columns, .rows = whole.batches * whole.rows, .element = total}};
}

}  // namespace tilewright::ir
