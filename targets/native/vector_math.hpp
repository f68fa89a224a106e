// The C library's functions, for native kernels.
#pragma once

#include "targets/lower.hpp"

namespace tilewright::targets {

/// Replaces float32 exp, tanh and erf, which networks use on every element, with arithmetic that vectorises
/// and is within 1e-6 of the result. The other functions become calls into libm.
Stmt expand_math(const Stmt& body);

}  // namespace tilewright::targets
