// OpenCL C from Halide's lowered loops.
#pragma once

#include "targets/generator.hpp"
#include "targets/lower.hpp"

namespace tilewright::targets {

/// Equal kernels get byte-identical source, and a name that is a hash of it.
GeneratedKernel generate_opencl(const ir::Plan& plan, const ir::Kernel& kernel);

}  // namespace tilewright::targets
