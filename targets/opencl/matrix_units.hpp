// The OpenCL C behind the rows of runtime/matrix_units.hpp.
#pragma once

#include <string>

#include "targets/opencl/source.hpp"

namespace tilewright::targets {

/// Defines the unit's function for kMatrixProductCall, which has its name.
void define_matrix_call(Source& source, const std::string& unit);

/// Does nothing unless `call` is kHalfPairCall or kHalvesOfCall.
void define_half_call(Source& source, const std::string& call);
/// Does nothing unless `call` is one of ir::dot_call.
void define_dot(Source& source, const std::string& call);

/// Declares `exchange`, the first argument of each call that a warp makes together. A device that stands in
/// for NVIDIA's passes the operands through it.
void declare_exchange(Source& source, int words);
/// Its length for a group of these threads.
int exchange_words(int threads, bool multiplies);

}  // namespace tilewright::targets
