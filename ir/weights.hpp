// Constant right-hand sides of contractions, and their packing.
#pragma once

#include <vector>

#include "core/tensor.hpp"

namespace tilewright::ir {

/// Where the weight of (batch, tap, k, column) lies in a tensor: at
/// starts[batch * taps + tap] + k * depth_stride + column * column_stride. A start of -1 stands for zeros.
struct WeightMatrix {
  Tensor values;
  std::vector<int64_t> starts;
  int64_t depth_stride = 0, column_stride = 0;
};

/// Weights as [batch][column / block][step][column % block], where step = tap * padded_depth + k. Whatever
/// lies past `columns`, `depth` or the last tap is zero.
struct WeightPacking {
  int batches = 1, taps = 1, depth = 1, columns = 1;
  int block = 1, padded_depth = 1, steps = 1;

  int64_t blocks() const { return (columns + block - 1) / block; }
  int64_t elements() const { return batches * blocks() * steps * block; }
};

Tensor pack(const WeightMatrix& matrix, const WeightPacking& packing);

/// The matrices of Winograd's F(tile x tile, 3 x 3), row by row. With them,
/// output = A (G filter G' . B input B') A', where . multiplies element by element.
struct WinogradMatrices {
  std::vector<std::vector<double>> a, b, g;
};

/// For a tile of 2 or 4.
WinogradMatrices winograd_matrices(int tile);

/// G filter G' for float32 weights [M, C, 3, 3]. Each position of the transformed tile is one batch.
WeightMatrix winograd_weights(const Tensor& filters, int tile);

}  // namespace tilewright::ir
