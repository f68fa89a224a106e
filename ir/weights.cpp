#include "ir/weights.hpp"

#include <algorithm>

namespace tilewright::ir {
void for_each_line(const WeightMatrix& matrix, const WeightPacking& sizes,
                   const std::function<void(int, int, int, std::span<const int16_t>)>& visit) {
  const Tensor wide = matrix.values.cast(DType::Int16);
  const int16_t* const values = wide.values<int16_t>().data();
  std::vector<int16_t> line(sizes.columns);
  for (int index = 0; index < std::ssize(matrix.starts); ++index) {
    const int64_t start = matrix.starts[index];
    if (start < 0) std::ranges::fill(line, 0);
    for (int k = 0; k < sizes.depth; ++k) {
      for (int column = 0; start >= 0 && column < sizes.columns; ++column)
        line[column] = values[start + k * matrix.depth_stride + column * matrix.column_stride];
      visit(index / sizes.taps, index % sizes.taps, k, line);
    }
  }
}

WeightMatrix in_words(const WeightMatrix& matrix, const WeightPacking& sizes, const WordPacking& words) {
  const int64_t terms = std::ssize(words.shifts), depth = (sizes.depth + terms - 1) / terms,
                columns = sizes.columns;
  // Along the depth, so that the bytes are the same however many make a word.
  Tensor joined({DType::UInt32, {std::ssize(matrix.starts), columns, depth}});
  const uint32_t mask = (1U << words.bits) - 1;
  for_each_line(matrix, sizes, [&](int batch, int tap, int k, std::span<const int16_t> line) {
    uint32_t* const word =
        &joined.values<uint32_t>()[(batch * sizes.taps + tap) * columns * depth + k / terms];
    const int16_t* const base = &words.bases[batch * columns];
    const int shift = words.shifts[k % terms];
    for (int64_t column = 0; column < columns; ++column)
      word[column * depth] |= (static_cast<uint32_t>(line[column] - base[column]) & mask) << shift;
  });
  WeightMatrix result{joined.cast(words.word), {}, 1, depth};
  while (result.starts.size() < matrix.starts.size())
    result.starts.push_back(std::ssize(result.starts) * depth * columns);
  return result;
}

WinogradMatrices winograd_matrices(int tile) {
  // Interpolation at 0, 1, -1 and infinity; for the larger tile also at 2 and -2.
  if (tile == 2) {
    return {.a = {{1, 1, 1, 0}, {0, 1, -1, -1}},
            .b = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
            .g = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  }
  return {.a = {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}},
          .b = {{4, 0, -5, 0, 1, 0},
                {0, -4, -4, 1, 1, 0},
                {0, 4, -4, -1, 1, 0},
                {0, -2, -1, 2, 1, 0},
                {0, 2, -1, -2, 1, 0},
                {0, 4, 0, -5, 0, 1}},
          .g = {{1.0 / 4, 0, 0},
                {-1.0 / 6, -1.0 / 6, -1.0 / 6},
                {-1.0 / 6, 1.0 / 6, -1.0 / 6},
                {1.0 / 24, 1.0 / 12, 1.0 / 6},
                {1.0 / 24, -1.0 / 12, 1.0 / 6},
                {0, 0, 1}}};
}

Tensor winograd_mixing(int tile) {
  const std::vector<std::vector<double>> g = winograd_matrices(tile).g;
  std::vector<double> factors;
  for (const std::vector<double>& left : g) {
    for (const std::vector<double>& right : g) {
      for (int tap = 0; tap < 9; ++tap) factors.push_back(left[tap / 3] * right[tap % 3]);
    }
  }
  return Tensor::from({std::ssize(factors) / 9, 9}, factors);
}

}  // namespace tilewright::ir
