// A kernel cannot report an index that is out of range, so the host does.
#pragma once

#include "runtime/package.hpp"

namespace tilewright {

// Each throws InputError for an index that is out of range.
void check_indices(const NamedView& input, const Tensor& tensor);
/// `indices` is the input of a Check step.
void check_indices(const Step& step, const Tensor& indices, const SizeValues& sizes);

}  // namespace tilewright
