// One array in NumPy's .npy format.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor.hpp"

namespace tilewright {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Throws InputError for anything but a whole array of numbers or bools.
Tensor parse_npy(std::string_view contents);

std::string to_npy(const Tensor& tensor);

}  // namespace tilewright
