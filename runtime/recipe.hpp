// Weights that a package stores in another form than its kernels read: a smaller one, as for Winograd, or one
// that its variants share.
#pragma once

#include <optional>

#include "runtime/packing.hpp"

namespace tilewright {

/// The source is packed, and then mixed. Either step may be left out.
struct Recipe {
  /// Without `packing`, only its values count.
  WeightMatrix source;
  std::optional<WeightPacking> packing;
  /// Of float64. result[r, panel, step, column] = scales[panel, column] * the sum over t of mixing[r, t] *
  /// packed[t, panel, step, column].
  std::optional<Tensor> mixing;
  /// Of float32.
  std::optional<Tensor> scales;

  /// The elements of the result. Parts that do not fit together are an InputError.
  int64_t size() const;
  /// The same recipe with its packing done.
  Recipe packed() const;
  /// The result as a vector.
  Tensor expand(DType dtype) const;
};

}  // namespace tilewright
