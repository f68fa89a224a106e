// Intel's block read: one message fetches a word for each thread of a subgroup.
//
// A 32-bit load becomes one where thread t reads base + t, and all threads are sure to reach it together.
#pragma once

#include "targets/lower.hpp"

namespace tilewright::targets {

/// (the load of thread 0).
inline constexpr const char* kBlockReadCall = "subgroup_block_read";

/// For a kernel whose groups are one subgroup of `width` threads.
Stmt use_block_reads(const Stmt& body, int width);

}  // namespace tilewright::targets
