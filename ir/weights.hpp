// Constant right-hand sides of contractions: their integers in words, and Winograd's matrices.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/packing.hpp"

namespace tilewright::ir {

/// Integer weights with neighbours along the depth joined into one `word`. The one at position i of a word is
/// `bits` wide, and lies `shifts[i]` bits up. From a weight of batch b and column c, `bases[b * columns + c]`
/// is taken first.
struct WordPacking {
  DType word = DType::Int32;
  int bits = 8;
  std::vector<int> shifts;
  std::vector<int16_t> bases;
};

/// What lies past the depth is 0 in a word.
WeightMatrix in_words(const WeightMatrix& matrix, const WeightPacking& sizes, const WordPacking& words);

/// Calls `visit(batch, tap, k, line)`, where `line` has an integer matrix's weights for all columns.
void for_each_line(
    const WeightMatrix& matrix, const WeightPacking& sizes,
    const std::function<void(int batch, int tap, int k, std::span<const int16_t> line)>& visit);

/// The matrices of Winograd's F(tile x tile, 3 x 3), row by row. With them,
/// output = A (G filter G' . B input B') A', where . multiplies element by element.
struct WinogradMatrices {
  std::vector<std::vector<double>> a, b, g;
};

/// For a tile of 2 or 4.
WinogradMatrices winograd_matrices(int tile);

/// G filter G' as one float64 matrix, with a row for each position of the transformed tile and a column for
/// each tap.
Tensor winograd_mixing(int tile);

}  // namespace tilewright::ir
