// From a scheduled Halide function to vectorised loops over flat buffers.
//
// These are the passes of Halide's own lowering that a kernel with constant bounds needs. Left out are those
// that talk to Halide's runtime, and its GPU passes, whose work the back ends here do themselves.
#pragma once

#include "ir/kernel.hpp"

namespace tilewright::targets {

using Halide::Expr;
using Halide::Internal::Stmt;

struct LoweredKernel {
  Stmt body;
  /// The positions in Plan::buffers of the buffers that it uses, ascending.
  std::vector<int> buffers;
};

/// Loops over tasks, groups and threads are still loops of their kind, from 0 to a constant.
LoweredKernel lower(const ir::Plan& plan, const ir::Kernel& kernel, const Halide::Target& target);

/// The value of an extent that must be a constant.
int constant_extent(const Expr& extent, const std::string& name);

}  // namespace tilewright::targets
