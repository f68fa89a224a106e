// Finds the errors that one large value hides from a rule which compares everything with the largest.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "core/metrics.hpp"

namespace tilewright {

/// What the reference gives for an output when each float input moves by up to that share of itself, as
/// `seed` decides.
using ShakenReference = std::function<Tensor(double share, uint64_t seed)>;

/// The inputs for a ShakenReference.
Tensor shaken(const Tensor& input, double share, uint64_t seed);

/// Says so if many elements are far off both for their own size and for that of a typical element; else
/// empty. An element is excused if the reference itself moves as far when its inputs move by the tolerance,
/// which is tried only where there is something to excuse.
std::string find_hidden_errors(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance,
                               const ShakenReference& reference);

}  // namespace tilewright
