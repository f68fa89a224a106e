// Functions that use NVIDIA's own instructions where its compiler builds them, and plain OpenCL elsewhere.
#pragma once

#include "targets/opencl/source.hpp"

namespace tilewright::targets {

/// Defines the function of ir::kExchangeCall. Its first argument is the one of `declare_exchange`.
void define_exchange(Source& source);

/// Defines that of ir::kDecayCall, for one float.
void define_decay(Source& source);

/// The line that gives NVIDIA's compiler its limit.
std::string registers_line(int registers);
/// States ir::Kernel::registers, and returns what stands for the attribute of the kernel's group size.
/// NVIDIA's compiler would go by that attribute instead.
std::string allow_registers(Source& source, int registers, const std::string& attribute);

/// Has the threads of `groups` groups share out the asking for a whole buffer, which then comes into the last
/// cache.
void ask_ahead(Source& source, const std::string& buffer, int64_t bytes,
               const std::string& group = "get_group_id(0)", const std::string& groups = "get_num_groups(0)");

/// The same for one line, by one thread.
void ask_for(Source& source, const std::string& address);

/// Defines what the groups of a convoy call before and after their work. `await_turn` waits until so many
/// have ended, and then sees what they wrote; `end_turn` counts one. In `keep_threads` all but the first
/// `threads` leave. Plain OpenCL has no way to do that, so there must then be no others.
void define_turns(Source& source);

}  // namespace tilewright::targets
