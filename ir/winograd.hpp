// A 3x3 convolution by Winograd's minimal filtering: transform tiles of the input, contract each position of
// the tile over channels, and transform back.
#pragma once

#include "ir/contraction.hpp"

namespace tilewright::ir {

/// result = matrix * source * matrix', for each channel of each tile.
struct TileTransform {
  int channels = 1;
  Size tiles = 1;
  std::vector<std::vector<double>> matrix;
  std::function<Expr(const Expr& channel, const Expr& tile, const Expr& y, const Expr& x)> source;
  std::function<Store(const Expr& value, const Expr& channel, const Expr& tile, const Expr& y, const Expr& x)>
      store;
  /// Whether it is neighbours along x that `store` puts side by side, and not channels.
  bool stores_lines = false;
  /// Whether the channels that `source` reads lie apart.
  bool reads_planes = false;

  /// Row `index` of the matrix times a vector. Once `index` is unrolled only its non-zero terms remain.
  Expr apply(const Expr& index, const std::function<Expr(int)>& vector) const;
};

struct Winograd {
  TileTransform input;
  Contraction product;
  TileTransform output;
};

/// True for a float32 contraction over a 3x3 window of stride 1, with one group and constant weights, that
/// need not be exact.
bool suits_winograd(const Instance& instance);

/// With output tiles of 2x2 or 4x4.
Winograd as_winograd(const Instance& instance, int tile);

}  // namespace tilewright::ir
