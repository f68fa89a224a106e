#include "runtime/packing.hpp"

#include <algorithm>
#include <cstdlib>

#include "ops/limits.hpp"

namespace tilewright {
namespace {

template <typename Word>
void pack_words(const WeightMatrix& matrix, const WeightPacking& packing, Tensor& packed) {
  const auto* source = reinterpret_cast<const Word*>(matrix.values.bytes().data());
  auto* panel = reinterpret_cast<Word*>(packed.bytes().data());
  const int64_t run = packing.run;
  for (int64_t batch = 0; batch < packing.batches; ++batch) {
    for (int64_t first = 0; first < packing.columns; first += packing.block) {
      const int64_t width = std::min<int64_t>(packing.block, packing.columns - first);
      for (int64_t k = 0; k < packing.depth; ++k) {
        for (int64_t tap = 0; tap < packing.taps; ++tap) {
          const int64_t start = matrix.starts[batch * packing.taps + tap];
          if (start < 0) continue;
          const Word* from = source + start + k * matrix.depth_stride + first * matrix.column_stride;
          const int64_t step = tap * packing.padded_depth + k, in_run = step % run;
          Word* to = panel + (step - in_run) * packing.block + in_run;
          for (int64_t column = 0; column < width; ++column)
            to[column * run] = from[column * matrix.column_stride];
        }
      }
      panel += int64_t{packing.steps} * packing.block;
    }
  }
}

}  // namespace

bool can_pack(const WeightMatrix& matrix, const WeightPacking& packing) {
  const auto& [batches, taps, depth, columns, block, padded_depth, steps, run] = packing;
  const auto is_short = [](int64_t stride) { return stride > -INT32_MAX && stride < INT32_MAX; };
  if (std::min({batches, taps, depth, columns, block, padded_depth, steps, run}) < 1 || steps % run != 0 ||
      static_cast<double>(batches) * static_cast<double>(packing.blocks()) * steps * block >
          kMaxTensorElements ||
      int64_t{taps - 1} * padded_depth + depth > steps ||
      std::ssize(matrix.starts) < int64_t{batches} * taps || !is_short(matrix.depth_stride) ||
      !is_short(matrix.column_stride))
    return false;
  const int64_t down = (depth - 1) * matrix.depth_stride, across = (columns - 1) * matrix.column_stride;
  const int64_t before = -std::min<int64_t>(down, 0) - std::min<int64_t>(across, 0);
  const int64_t after = std::max<int64_t>(down, 0) + std::max<int64_t>(across, 0);
  return std::ranges::all_of(matrix.starts, [&](int64_t start) {
    return start < 0 || (start >= before && start < matrix.values.size() - after);
  });
}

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

}  // namespace tilewright
