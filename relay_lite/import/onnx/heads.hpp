// What the standard operators for attention and ONNX Runtime's own share.
#pragma once

#include <limits>

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers::onnx {

inline constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// From [batch, time, heads * size] to [batch, heads, time, size], and back.
Term split_heads(Term x, int64_t heads);
Term merge_heads(Term x);

/// Multiplies each head of `a` by the head of `b` that its group shares.
Term grouped_product(Term a, Term b);

/// Scores and states outgrow float16.
inline Term as_single(Term x) { return x.dtype() == DType::Float16 ? cast(x, DType::Float32) : x; }

/// Turns pairs of each head's first elements, as many pairs as the tables' last axis has. The rest stays.
Term rotated(Term x, Term cosines, Term sines, bool interleaved);

}  // namespace tilewright::importers::onnx
