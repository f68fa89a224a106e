// The shape rules, one function a primitive. `infer_types` picks among them, and checks the limits.
#pragma once

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "ops/shape_rules.hpp"

namespace tilewright::rules {

struct Inputs : std::span<const TensorType> {
  /// For what only a run can show; may be null.
  std::vector<SizeRule>* rules = nullptr;

  /// The one size that both must be.
  Size agreed(const Size& a, const Size& b) const;
  void expect_at_most(const Size& a, const Size& b, const char* text) const;
  Sizes broadcast(const Sizes& a, const Sizes& b) const { return broadcast_sizes(a, b, rules); }
  /// As `expect_type`, and live extents must agree too.
  void expect_alike(const TensorType& type, const TensorType& expected) const;
};

using Types = std::vector<TensorType>;
using Integers = std::vector<int64_t>;

// arithmetic.cpp
Types types_of(const ops::Unary& op, Inputs in);
Types types_of(const ops::Binary& op, Inputs in);
Types types_of(const ops::Select& op, Inputs in);
Types types_of(const ops::Cast& op, Inputs in);
Types types_of(const ops::Dequantize& op, Inputs in);
Types types_of(const ops::Quantize& op, Inputs in);
Types types_of(const ops::Requantize& op, Inputs in);
Types types_of(const ops::Range& op, Inputs in);
Types types_of(const ops::Reduce& op, Inputs in);
Types types_of(const ops::ArgReduce& op, Inputs in);
Types types_of(const ops::Softmax& op, Inputs in);
Types types_of(const ops::Normalize& op, Inputs in);
Types types_of(const ops::Resample& op, Inputs in);
Types types_of(const ops::Cumulate& op, Inputs in);
Types types_of(const ops::TopK& op, Inputs in);
Types types_of(const ops::NonMaxSuppression& op, Inputs in);

// windows.cpp
Types types_of(const ops::Conv& op, Inputs in);
Types types_of(const ops::ConvTranspose& op, Inputs in);
Types types_of(const ops::MatMul& op, Inputs in);
Types types_of(const ops::Pool& op, Inputs in);

// movement.cpp
Types types_of(const ops::Pad& op, Inputs in);
Types types_of(const ops::Slice& op, Inputs in);
Types types_of(const ops::Concat& op, Inputs in);
Types types_of(const ops::Transpose& op, Inputs in);
Types types_of(const ops::Reshape& op, Inputs in);
Types types_of(const ops::Broadcast& op, Inputs in);
Types types_of(const ops::ShapeOf& op, Inputs in);
Types types_of(const ops::DynamicReshape& op, Inputs in);
Types types_of(const ops::DynamicBroadcast& op, Inputs in);
Types types_of(const ops::DynamicSlice& op, Inputs in);
Types types_of(const ops::Gather& op, Inputs in);
Types types_of(const ops::GatherElements& op, Inputs in);
Types types_of(const ops::GatherND& op, Inputs in);
Types types_of(const ops::ScatterElements& op, Inputs in);
Types types_of(const ops::ScatterND& op, Inputs in);
Types types_of(const ops::NonZero& op, Inputs in);

Types types_of(const ops::Extents& op, Inputs in);
Types types_of(const ops::Positions& op, Inputs in);
Types types_of(const ops::Bound& op, Inputs in);

// nested.cpp
Types types_of(const ops::If& op, Inputs in);
Types types_of(const ops::Loop& op, Inputs in);
Types types_of(const ops::Custom& op, Inputs in);

// What the rules share. Each `expect_` throws InputError, and takes a kDynamic extent to fit.

bool may_equal(int64_t a, int64_t b);
bool may_equal(const Shape& a, const Shape& b);
void expect_range(std::string_view what, int64_t value, int64_t lowest);
void expect_list(std::string_view what, const Sizes& values, size_t count, int64_t lowest);
void expect_float(const TensorType& type);
void expect_number(const TensorType& type);
void expect_same_dtype(const TensorType& a, const TensorType& b);
void expect_type(const TensorType& type, const TensorType& expected);
void expect_rank_from(const TensorType& type, int rank);
void expect_axis(int64_t axis, const TensorType& type);
TensorType with_extent(const TensorType& type, int64_t axis, const Size& extent);
void expect_count(Inputs in, size_t count);

}  // namespace tilewright::rules
