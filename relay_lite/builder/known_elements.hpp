// Shape arithmetic: what is known beforehand of the elements of short tensors that follow from extents.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/tensor.hpp"
#include "ops/primitives.hpp"

namespace tilewright::build {

/// Shapes, axes, pads and scales are no longer than this.
inline constexpr int64_t kShortTensor = 32;

inline bool is_short(const Shape& shape) { return is_static(shape) && element_count(shape) <= kShortTensor; }

struct KnownElement {
  /// It is numerator / denominator. A bool is 0 or 1.
  Size numerator = Size::unknown();
  int64_t denominator = 1;
  /// If not, a float holds it rounded, and only the whole numbers on either side follow from it.
  bool is_exact = true;
  /// The value of a float that is the same in every run.
  std::optional<double> real;
  /// A bool is true only if all of these are above 0. With `margins_decide` it is true whenever they are.
  Sizes margins;
  bool margins_decide = false;

  bool is_fixed() const { return real || (numerator.is_fixed() && denominator == 1); }
};

struct KnownTensor {
  TensorType type;
  std::vector<KnownElement> elements;

  static KnownTensor of(const Tensor& tensor);
  static KnownTensor of(const TensorType& type, const Sizes& integers);
  static KnownTensor nothing_of(const TensorType& type);

  /// For integers and bools. Some may be unknown.
  Sizes sizes() const;
  /// The tensor itself, if it is the same in every run.
  std::optional<Tensor> fixed() const;
  /// Whether it says anything at all.
  bool is_telling() const;
};

/// Whether `known_result` follows this primitive.
bool is_shape_arithmetic(const Op& op);
/// Its inputs and its result are short.
std::optional<KnownTensor> known_result(const Op& op, std::span<const KnownTensor> inputs,
                                        const TensorType& result);

}  // namespace tilewright::build
