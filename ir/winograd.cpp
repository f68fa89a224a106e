#include "ir/winograd.hpp"

#include <algorithm>

namespace tilewright::ir {
namespace {

/// Scratch as [position][tile][channel].
struct TileScratch {
  TileScratch(Operands& operands, int positions, const Size& tiles, int channels)
      // One cache line between positions keeps the streams of a transform out of each other's cache sets.
      : strides{tiles.most() * channels + 16, channels, 1},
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

bool suits_winograd(const Instance& instance) {
  const Form& form = *instance.form;
  const auto is_dense = [](const Slide& slide) {
    return slide.stride == 1 && slide.dilation == 1 && slide.tap->extent() == 3;
  };
  const auto is_single = [&](const Factor& factor) {
    return factor.read &&
           instance.operands->graph().type(instance.source_of(factor.read)).dtype == DType::Float32;
  };
  const bool is_exact = std::visit(
      [](const auto& op) {
        if constexpr (requires { op.exact; }) return op.exact;
        return false;
      },
      instance.node->op);
  return !is_exact && form.slides.size() == 2 && std::ranges::all_of(form.slides, is_dense) && form.depth &&
         points_of(form.batches) == 1 && is_single(form.lhs) && is_single(form.rhs) &&
         form.rhs.guards.empty() && scaled_weights(instance);
}

Winograd as_winograd(const Instance& instance, int tile) {
  Operands& operands = *instance.operands;
  const Form& form = *instance.form;
  const Slide &down = form.slides[0], &across = form.slides[1];
  const Axes images =
      those(form.rows, [&](const te::Expr& axis) { return axis != down.axis && axis != across.axis; });
  const Size height = down.axis->count, width = across.axis->count;
  const int depth = static_cast<int>(form.depth->extent()), columns = static_cast<int>(form.column->extent());
  const Sizes grid = {points_of(images), ceil_div(height, tile), ceil_div(width, tile)};
  const Size tiles = grid.product();
  const int span = tile + 2;
  const WinogradMatrices matrices = winograd_matrices(tile);
  const TileScratch transformed(operands, span * span, tiles, depth);
  const TileScratch products(operands, span * span, tiles, columns);
  const auto pixel = [=](const Expr& index, const Expr& y, const Expr& x) {
    const Coordinates at = unflatten(index, grid);
    return Point().walk(images, at[0]).set(down.axis, at[1] * tile + y).set(across.axis, at[2] * tile + x);
  };

  Winograd result{.input = {depth, tiles, matrices.b},
                  .product = {.batches = span * span, .rows = tiles, .columns = columns, .depth = depth},
                  .output = {columns + operands.spare_channels(), tiles, matrices.a}};
  result.input.source = [=, &form](const Expr& channel, const Expr& index, const Expr& y, const Expr& x) {
    const Coordinates place = instance.lhs_place(pixel(index, y, x).set(form.depth, channel));
    // The last tiles reach past the output, and so past any padding.
    Expr inside = instance.is_inside(place);
    for (const Slide& slide : form.slides)
      inside = inside && place[slide.dimension] < form.lhs.read->source->type.size(slide.dimension);
    return instance.padded(place, inside, 0.0F);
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
  result.product.weights_are_shared = operands.options().shared_panel > 0;
  result.product.half_products = operands.options().half_arithmetic;
  result.product.derived = scaled_weights(instance).value();
  result.product.derived->mixing = winograd_mixing(tile);
  result.product.weights = result.product.derived->source;
  result.product.finish = [=, &operands](const Expr& sum, const Expr& position, const Expr& index,
                                         const Expr& channel) {
    return operands.store(products.buffer, products.address(position, index, channel), sum);
  };
  result.output.source = [=, &operands](const Expr& channel, const Expr& index, const Expr& y,
                                        const Expr& x) {
    return operands.load(products.buffer, products.address(y * span + x, index, operands.existing(channel)));
  };
  result.output.store = [=, &form, &operands](const Expr& value, const Expr& channel, const Expr& index,
                                              const Expr& y, const Expr& x) {
    const Point point = pixel(index, y, x).set(form.column, operands.existing(channel));
    Store store = instance.finish(point, value);
    store.guards.insert(store.guards.end(), {translate_index(down.axis, point) < height,
                                             translate_index(across.axis, point) < width});
    return store;
  };
  result.input.reads_planes = instance.stride_of(form.lhs.read, form.depth) != 1;
  const Layout& layout = operands.workload().output;
  const size_t line = std::ranges::find(form.coordinates, across.axis) - form.coordinates.begin();
  result.output.stores_lines = line < layout.strides.size() && layout.strides[line] == 1 &&
                               layout.image_width == 0 && width.typical() >= tile;
  return result;
}

}  // namespace tilewright::ir
