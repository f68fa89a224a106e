// Functions that use NVIDIA's own instructions where its compiler builds them, and plain OpenCL elsewhere.
#pragma once

#include "targets/opencl/source.hpp"

namespace tilewright::targets {

/// Defines the function of ir::kExchangeCall. Its first argument is the one of `declare_exchange`.
void define_exchange(Source& source);

/// Defines that of ir::kDecayCall, for one float.
void define_decay(Source& source);

/// States ir::Kernel::registers, and returns what stands for the attribute of the kernel's group size.
/// NVIDIA's compiler would go by that attribute instead.
std::string allow_registers(Source& source, int registers, const std::string& attribute);

/// Has the launch's threads share out the asking for a whole buffer, which then comes into the last cache.
void ask_ahead(Source& source, const std::string& buffer, int64_t bytes);

}  // namespace tilewright::targets
