#include "ir/winograd.hpp"

#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

/// Scratch as [position][tile][channel].
struct TileScratch {
  TileScratch(Operands& operands, int positions, int tiles, int channels)
      // One cache line between positions keeps the streams of a transform out of each other's cache sets.
      : strides{int64_t{tiles} * channels + 16, channels, 1},
        buffer(operands.add_scratch(operands.stored_as(DType::Float32), positions * strides[0])) {}

  Expr address(const Expr& position, const Expr& tile, const Expr& channel) const {
    return flatten({position, tile, channel}, strides);
  }

  std::vector<int64_t> strides;
  int buffer;
};

}  // namespace

Expr TileTransform::apply(const Expr& index, const std::function<Expr(int)>& vector) const {
  std::vector<Expr> rows;
  for (const std::vector<double>& row : matrix) {
    Expr sum = 0.0F;
    for (int column = 0; column < row.size(); ++column) {
      if (row[column] != 0) sum += vector(column) * static_cast<float>(row[column]);
    }
    rows.push_back(sum);
  }
  return Halide::mux(index, rows);
}

bool suits_winograd(const Operands& operands) {
  const Node* node = operands.anchor();
  const auto* conv = node ? std::get_if<ops::Conv>(&node->op) : nullptr;
  if (conv == nullptr) return false;
  const Value& weights = operands.graph().value(node->inputs[1]);
  const Shape& shape = weights.type.shape;
  const std::vector<int64_t> ones = {1, 1};
  return weights.constant && weights.type.dtype == DType::Float32 && shape.size() == 4 && shape[2] == 3 &&
         shape[3] == 3 && conv->groups == 1 && conv->sliding.strides == ones &&
         conv->sliding.dilations == ones;
}

Winograd as_winograd(Operands& operands, int tile) {
  const Graph& graph = operands.graph();
  const Node& node = *operands.anchor();
  const ValueId image = node.inputs[0];
  const std::vector<int64_t> pads = std::get<ops::Conv>(node.op).sliding.pads_begin;
  const std::vector<int> input(graph.type(image).shape.begin(), graph.type(image).shape.end());
  const std::vector<int> output(operands.output_type().shape.begin(), operands.output_type().shape.end());
  const Shape grid = {output[0], ceil_div(output[2], tile), ceil_div(output[3], tile)};
  const int tiles = static_cast<int>(element_count(grid));
  const int span = tile + 2;
  const WinogradMatrices matrices = winograd_matrices(tile);
  const TileScratch transformed(operands, span * span, tiles, input[1]);
  const TileScratch products(operands, span * span, tiles, output[1]);

  Winograd result{.input = {input[1], tiles, matrices.b},
                  .product = {.batches = span * span, .rows = tiles, .columns = output[1], .depth = input[1]},
                  .output = {output[1], tiles, matrices.a}};
  result.input.source = [=, &operands](const Expr& channel, const Expr& index, const Expr& y, const Expr& x) {
    const Coordinates at = unflatten(index, grid);
    const Expr row = affine(at[1], tile, -pads[0]) + y;
    const Expr column = affine(at[2], tile, -pads[1]) + x;
    const Expr value = operands.at(
        image, {at[0], channel, Halide::clamp(row, 0, input[2] - 1), Halide::clamp(column, 0, input[3] - 1)});
    return Halide::select(row >= 0 && row < input[2] && column >= 0 && column < input[3], value, 0.0F);
  };
  result.input.store = [=, &operands](const Expr& value, const Expr& channel, const Expr& index,
                                      const Expr& y, const Expr& x) {
    return operands.store(transformed.buffer, transformed.address(y * span + x, index, channel), value);
  };
  result.product.lhs = [=, &operands](const Expr& position, const Expr& index, const Expr&,
                                      const Expr& channel) {
    return operands.load(transformed.buffer, transformed.address(position, index, channel));
  };
  result.product.half_storage = operands.stored_as(DType::Float32) == DType::Float16;
  result.product.weights = [filters = *graph.value(node.inputs[1]).constant, tile] {
    return winograd_weights(filters, tile);
  };
  result.product.finish = [=, &operands](const Expr& sum, const Expr& position, const Expr& index,
                                         const Expr& channel) {
    return operands.store(products.buffer, products.address(position, index, channel), sum);
  };
  result.output.source = [=, &operands](const Expr& channel, const Expr& index, const Expr& y,
                                        const Expr& x) {
    return operands.load(products.buffer, products.address(y * span + x, index, channel));
  };
  result.output.store = [=, &operands](const Expr& value, const Expr& channel, const Expr& index,
                                       const Expr& y, const Expr& x) {
    const Coordinates at = unflatten(index, grid);
    const Expr row = at[1] * tile + y;
    const Expr column = at[2] * tile + x;
    Store store = operands.finish({at[0], channel, row, column}, value);
    store.guards = {row < output[2], column < output[3]};
    return store;
  };
  const Layout& layout = operands.workload().output;
  result.output.stores_lines = layout.strides[3] == 1 && layout.image_width == 0 && output[3] >= tile;
  return result;
}

}  // namespace tilewright::ir
