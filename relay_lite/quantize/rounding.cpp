#include "relay_lite/quantize/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"

namespace tilewright::quantize {
namespace {

constexpr int64_t kBlocksATask = 256;

/// To even, with no call: adding 1.5 * 2^23 leaves no fraction.
float step_of(float value, float lowest, float highest) {
  constexpr float kRounder = 0x1.8p23F;
  return std::clamp(value, lowest, highest) + kRounder - kRounder;
}

/// Four bits have one more step below 0 than above, so the scale takes the sign that gives it to the largest
/// weight. Putting that a little short of the last step, or past it, often suits the others better.
float best_scale(std::span<const float> weights, float largest) {
  float best = largest / -8, most_kept = 0;
  for (int tried = 0; tried < 9; ++tried) {
    const float inverse = -(7 + 0.25F * static_cast<float>(tried)) / largest;
    float products = 0, squares = 0;
    for (const float weight : weights) {
      const float step = step_of(weight * inverse, -8, 7);
      products += step * weight;
      squares += step * step;
    }
    // The least-squares scale for these steps keeps this much of the weights' energy.
    if (const float kept = products * products / squares; kept > most_kept) {
      most_kept = kept;
      best = products / squares;
    }
  }
  return best;
}

/// The offsets of all points of a grid whose neighbours lie `steps` apart.
std::vector<int64_t> offsets_of(const Shape& extents, const Shape& steps) {
  std::vector<int64_t> offsets = {0};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    std::vector<int64_t> more;
    more.reserve(offsets.size() * extents[axis]);
    for (const int64_t offset : offsets) {
      for (int64_t index = 0; index < extents[axis]; ++index) more.push_back(offset + index * steps[axis]);
    }
    offsets = std::move(more);
  }
  return offsets;
}

void shorten(std::span<float> scales) {
  constexpr float kSmallestNormal = 6.2e-5F, kLargest = 6e4F;
  const double mean = std::accumulate(scales.begin(), scales.end(), 0.0,
                                      [](double sum, float scale) { return sum + std::abs(scale); }) /
                      static_cast<double>(scales.size());
  if (mean < kSmallestNormal ||
      std::ranges::any_of(scales, [](float scale) { return std::abs(scale) > kLargest; }))
    return;
  for (float& scale : scales) scale = static_cast<float>(Half(scale));
}

}  // namespace

Rounded round_weights(const Tensor& weights, const Shape& block, int bits, bool short_scales) {
  const Tensor single = weights.cast(DType::Float32);
  const Shape strides = dense_strides(weights.shape());
  Shape blocks = weights.shape(), block_strides = strides;
  for (size_t axis = 0; axis < block.size(); ++axis) {
    blocks[axis] /= block[axis];
    block_strides[axis] *= block[axis];
  }
  const std::vector<int64_t> starts = offsets_of(blocks, block_strides), inside = offsets_of(block, strides);
  Rounded rounded{Tensor({DType::Int8, weights.shape()}), Tensor({DType::Float32, blocks})};
  const std::span<const float> values = single.values<float>();
  const std::span<float> scales = rounded.scales.values<float>();
  const std::span<int8_t> integers = rounded.integers.values<int8_t>();
  const auto for_each_block = [&](const auto& visit) {
    parallel_for((std::ssize(starts) + kBlocksATask - 1) / kBlocksATask, [&](int64_t task) {
      std::vector<float> own(inside.size());
      for (int64_t index = task * kBlocksATask;
           index < std::min(std::ssize(starts), (task + 1) * kBlocksATask); ++index) {
        std::ranges::transform(inside, own.begin(),
                               [&](int64_t offset) { return values[starts[index] + offset]; });
        visit(index, own);
      }
    });
  };

  for_each_block([&](int64_t index, std::span<const float> own) {
    const float largest = std::ranges::max(own, {}, [](float weight) { return std::abs(weight); });
    if (std::isnormal(largest / 128))
      scales[index] = bits == 8 ? std::abs(largest) / INT8_MAX : best_scale(own, largest);
  });
  if (short_scales) shorten(scales);
  for_each_block([&](int64_t index, std::span<const float> own) {
    const float inverse = scales[index] == 0 ? 0 : 1 / scales[index], highest = bits == 8 ? INT8_MAX : 7,
                lowest = bits == 8 ? -INT8_MAX : -8;
    for (size_t position = 0; position < own.size(); ++position)
      integers[starts[index] + inside[position]] =
          static_cast<int8_t>(step_of(own[position] * inverse, lowest, highest));
  });
  return rounded;
}

}  // namespace tilewright::quantize
