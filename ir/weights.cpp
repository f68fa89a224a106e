#include "ir/weights.hpp"

#include <algorithm>
#include <array>

namespace tilewright::ir {
namespace {

template <typename Word>
void pack_words(const WeightMatrix& matrix, const WeightPacking& packing, Tensor& packed) {
  const auto* source = reinterpret_cast<const Word*>(matrix.values.bytes().data());
  auto* panel = reinterpret_cast<Word*>(packed.bytes().data());
  for (int64_t batch = 0; batch < packing.batches; ++batch) {
    for (int64_t first = 0; first < packing.columns; first += packing.block) {
      const int64_t width = std::min<int64_t>(packing.block, packing.columns - first);
      for (int64_t k = 0; k < packing.depth; ++k) {
        for (int64_t tap = 0; tap < packing.taps; ++tap) {
          const int64_t start = matrix.starts[batch * packing.taps + tap];
          if (start < 0) continue;
          const Word* from = source + start + k * matrix.depth_stride + first * matrix.column_stride;
          Word* to = panel + (tap * packing.padded_depth + k) * packing.block;
          for (int64_t column = 0; column < width; ++column) to[column] = from[column * matrix.column_stride];
        }
      }
      panel += int64_t{packing.steps} * packing.block;
    }
  }
}

}  // namespace

Tensor pack(const WeightMatrix& matrix, const WeightPacking& packing) {
  Tensor packed({matrix.values.dtype(), {packing.elements()}});
  switch (size_of(packed.dtype())) {
    case 1: pack_words<uint8_t>(matrix, packing, packed); break;
    case 2: pack_words<uint16_t>(matrix, packing, packed); break;
    case 4: pack_words<uint32_t>(matrix, packing, packed); break;
    default: pack_words<uint64_t>(matrix, packing, packed); break;
  }
  return packed;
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

WeightMatrix winograd_weights(const Tensor& filters, int tile) {
  const std::vector<std::vector<double>> g = winograd_matrices(tile).g;
  const int64_t span = tile + 2;
  const int64_t positions = span * span;
  const int64_t pairs = filters.shape()[0] * filters.shape()[1];
  WeightMatrix matrix{
      Tensor({DType::Float32, {pairs, positions}}), {}, positions, filters.shape()[1] * positions};
  for (int64_t position = 0; position < positions; ++position) matrix.starts.push_back(position);
  const float* filter = filters.values<float>().data();
  float* result = matrix.values.values<float>().data();
  for (int64_t pair = 0; pair < pairs; ++pair, filter += 9) {
    for (const std::vector<double>& left : g) {
      std::array<double, 3> row{};
      for (int x = 0; x < 3; ++x)
        row[x] = left[0] * filter[x] + left[1] * filter[3 + x] + left[2] * filter[6 + x];
      for (const std::vector<double>& right : g) {
        *result++ = static_cast<float>(row[0] * right[0] + row[1] * right[1] + row[2] * right[2]);
      }
    }
  }
  return matrix;
}

}  // namespace tilewright::ir
