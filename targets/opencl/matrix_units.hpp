// The OpenCL C behind the rows of runtime/matrix_units.hpp.
#pragma once

#include <string>

#include "targets/opencl/source.hpp"

namespace tilewright::targets {

/// Defines the unit's function for kMatrixProductCall or kMatrixRowTopCall, and returns its name.
std::string define_matrix_call(Source& source, const std::string& unit, const std::string& call);

/// Does nothing unless `call` is kHalfPairCall or kHalvesOfCall.
void define_half_call(Source& source, const std::string& call);
/// Does nothing unless `call` is one of ir::dot_call.
void define_dot(Source& source, const std::string& call);

/// Declares `exchange`, the first argument of each call. A device that stands in for one with a matrix unit
/// passes the operands through it.
void declare_exchange(Source& source, int threads);

}  // namespace tilewright::targets
