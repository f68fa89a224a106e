// Weights in the order in which kernels read them.
#pragma once

#include <vector>

#include "core/tensor.hpp"

namespace tilewright {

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
  /// A column has this many steps together before the next column's: [step / run][column % block][step %
  /// run]. It divides `steps`.
  int run = 1;

  int64_t blocks() const { return (int64_t{columns} + block - 1) / block; }
  int64_t elements() const { return batches * blocks() * steps * block; }
};

/// Whether `pack` would stay within the matrix and within its result.
bool can_pack(const WeightMatrix& matrix, const WeightPacking& packing);

Tensor pack(const WeightMatrix& matrix, const WeightPacking& packing);

}  // namespace tilewright
