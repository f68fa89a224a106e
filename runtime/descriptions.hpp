// How messages name the parts of a package.
#pragma once

#include "runtime/package.hpp"

namespace tilewright {

/// Such as `kernel 3 (Conv "stem", Relu "act"; opencl conv_gemm)`.
std::string describe_step(const Package& package, size_t step);

/// Such as `the input "x" of kernel 0 (Conv "stem"; opencl conv_gemm)`.
std::string describe_buffer(const Package& package, BufferId buffer);

/// Such as `Conv "stem", Relu "act"`. A long list is cut short.
std::string describe_layers(const std::vector<Layer>& layers);

}  // namespace tilewright
