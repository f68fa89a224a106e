// How a result is compared with the reference's.
#pragma once

#include <string>

#include "core/tensor.hpp"

namespace tilewright {

/// The default is the rule for fp32 and for integers. accuracy/tolerance.hpp works out the others.
struct Tolerance {
  /// For floats, the largest max |out - ref| / max |ref|.
  double relative = 1e-4;
  /// If not 0, each float must also be within this times 1 + |ref|, so that one large value hides nothing.
  double per_element = 0;
  /// Differences up to this count as none: steps of a quantised value, or what a device flushes to zero.
  double absolute = 0;
};

struct Comparison {
  /// max |out - ref| / max |ref|. Infinite if the types differ, or a NaN or an infinity is out of place.
  double error = 0;
  /// What is out of tolerance, with the worst element; empty if nothing is.
  std::string problem;

  bool passed() const { return problem.empty(); }
};

/// NaN and infinity must be just where the reference has them, and take no part in the error.
Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

/// Such as "[0, 3, 17]", for the element at `position` in row-major order.
std::string describe_position(const Shape& shape, int64_t position);

/// The share of the elements that are finite; 1 if there are none.
double finite_share(const Tensor& tensor);
bool is_finite(const Tensor& tensor);

}  // namespace tilewright
