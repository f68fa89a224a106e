// Constants whose values need fewer bits than their dtype has. What is found here is part of a workload's
// key.
#pragma once

#include <optional>
#include <string>

#include "ops/graph.hpp"

namespace tilewright::ir {

/// How a kernel stores a constant. An int64 that is known to fit 32 bits takes a third of the
/// multiplications, and the int16 weights of a quantised layer mostly fit a byte.
DType narrowest_dtype(const Tensor& constant);

/// Whether a float32 constant is large, and float16 holds each of its values exactly, as for a model that was
/// trained or published in float16.
bool holds_only_halves(const Tensor& constant);

/// Whether, in each slice of an int16 constant across `axis`, the values and 0 lie within 256 neighbouring
/// numbers.
bool spans_a_byte(const Tensor& constant, size_t axis);

/// Weights that stay integers until a kernel multiplies them. Their scale and zero point are scalars or have
/// their rank.
struct NarrowConstant {
  Tensor stored, scale, zero;

  /// 4 or 8.
  int bits() const;
  /// Float16 if that holds every scale exactly.
  DType scale_dtype() const;
  /// How many neighbours along an axis share a scale.
  int64_t block(size_t axis) const {
    return stored.shape()[axis] / (scale.shape().empty() ? 1 : scale.shape()[axis]);
  }
};

/// The operands of the Dequantize that gives `value`, if they are such constants.
std::optional<NarrowConstant> narrow_constant(const Graph& graph, ValueId value);

/// What the above make of a constant. Empty if nothing.
std::string narrowness_key(const Tensor& constant);

}  // namespace tilewright::ir
