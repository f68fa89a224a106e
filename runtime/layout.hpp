// Where a tensor's elements lie in a buffer.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor.hpp"

namespace tilewright {

/// Element [i...] is at offset + sum of i * strides. This covers NCHW, NHWC, padded channels, transposes and
/// one part of a concatenation.
struct Layout {
  /// In elements of `storage`, one per axis, none negative.
  Sizes strides;
  Size offset;
  /// What the buffer holds: the tensor's own dtype, or float16 for a float32 tensor at half precision.
  DType storage = DType::Float32;
  /// If not 0, the buffer is an RGBA image of this many texels a row, and element e is lane e % 4 of texel e
  /// / 4.
  int64_t image_width = 0;

  /// Row-major, from the start of the buffer.
  static Layout dense(const TensorType& type) { return {type.sizes().strides(), 0, type.dtype}; }

  Layout at(const SizeValues& values) const {
    return {strides.at(values), offset.at(values), storage, image_width};
  }
  bool is_fixed() const { return strides.is_fixed() && offset.is_fixed(); }
  bool operator==(const Layout&) const = default;
};

/// One more than the position of the last element; 0 for an empty tensor.
int64_t span_of(const Shape& shape, const Layout& layout);
/// The elements that a buffer needs for the tensor at any of its sizes.
int64_t capacity_for(const TensorType& type, const Layout& layout);

/// Copies a tensor out of a buffer's bytes, converting from the storage type.
Tensor read_tensor(std::span<const std::byte> buffer, const TensorType& type, const Layout& layout);

/// Copies a tensor into a buffer's bytes, and leaves the bytes between its elements as they are.
void write_tensor(const Tensor& tensor, const Layout& layout, std::span<std::byte> buffer);

}  // namespace tilewright
