// The calls of ir/pairs.hpp, as the vector operations that Halide has instructions for.
#pragma once

#include "targets/lower.hpp"

namespace tilewright::targets {

Stmt lower_pairs(const Stmt& body);

}  // namespace tilewright::targets
