// Operators of the user's own. docs/extending.md shows how to write one, and ir/from_halide.hpp reads one
// from Halide.
//
// `op.graph()` is a graph like any other, to compile, check and tune. `builder.add(op.primitive(), terms)`
// makes the operator a node among built-in ones.
#pragma once

#include "api/tilewright.hpp"
#include "ops/te/operator.hpp"

namespace tilewright {

/// The loops that `compile` gives the operator, tuned if there is a record, as indented text.
std::string loops_of(const te::Operator& op, std::string_view target, const CompileOptions& options = {});

/// The OpenCL C of those kernels. For the CPU, the statements from which their native code is generated.
std::string source_of(const te::Operator& op, std::string_view target, const CompileOptions& options = {});

}  // namespace tilewright
