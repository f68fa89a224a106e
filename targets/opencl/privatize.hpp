// Gives each thread its own copy of a function that is held in registers across barriers.
//
// Such a function is computed at the level of the group, with the thread as one of its arguments, so Halide
// sizes it for the whole group. This pass drops that argument, after proving that each thread touches only
// its own part. In a subgroup, reading another thread's part becomes a shuffle; elsewhere it is an error.
#pragma once

#include <Halide.h>

namespace tilewright::targets {

/// (value, thread): the value as that thread of the subgroup has it.
inline constexpr const char* kShuffleCall = "subgroup_shuffle";

/// Runs before storage is flattened.
Halide::Internal::Stmt privatize_registers(const Halide::Internal::Stmt& body,
                                           const std::map<std::string, Halide::Internal::Function>& functions,
                                           bool in_subgroup);

}  // namespace tilewright::targets
