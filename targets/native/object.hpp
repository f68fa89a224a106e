// Native code from Halide's lowered loops, through its LLVM back end but without its runtime.
#pragma once

#include <filesystem>

#include "targets/generator.hpp"
#include "targets/lower.hpp"

namespace tilewright::targets {

/// Writes an object file whose one function, `entry`, runs a range of the kernel's tasks.
GeneratedKernel generate_native(const ir::Plan& plan, const ir::Kernel& kernel, const CpuProfile& cpu,
                                const std::string& entry, const std::filesystem::path& object);

}  // namespace tilewright::targets
