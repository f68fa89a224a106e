// Rounds weights to integers with scales.
#pragma once

#include "core/tensor.hpp"

namespace tilewright::quantize {

/// weights = integers * scales, where the int8 `integers` have the weights' shape and the float32 `scales`
/// one element a block.
struct Rounded {
  Tensor integers, scales;
};

/// Blocks have the extents `block`, which divide the weights'. With 8 bits a block's largest weight becomes
/// 127 or -127. With 4, each block gets the scale that loses least. With `short_scales` they are numbers that
/// a float16 holds, unless some are too small or too large for one.
Rounded round_weights(const Tensor& weights, const Shape& block, int bits, bool short_scales);

}  // namespace tilewright::quantize
