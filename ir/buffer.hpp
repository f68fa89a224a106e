// The memory that a workload's kernels use.
#pragma once

#include <functional>

#include "core/tensor.hpp"
#include "runtime/recipe.hpp"

namespace tilewright::ir {

enum class BufferKind { Input, Output, Constant, Scratch };

/// A flat array that a workload's kernels read or write.
struct Buffer {
  BufferKind kind = BufferKind::Scratch;
  DType dtype = DType::Float32;
  int64_t elements = 0;
  int64_t image_width = 0;
  /// For an Input or an Output, its position among the workload's.
  int position = 0;
  /// Gives a Constant's `elements` values. Packing is costly, so it waits until it is needed.
  std::function<Recipe()> contents;
};

}  // namespace tilewright::ir
