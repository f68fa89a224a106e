// Contractions in subgroups.
#pragma once

#include "schedules/common/scheme.hpp"

namespace tilewright::schedules::intel_gen9 {

/// Intel's compiler picks a width per kernel unless it is pinned, so every subgroup kernel pins this one.
inline constexpr int kSubgroupSize = 16;

/// Why the device cannot run subgroups of that width.
Refusal lacks_subgroups(const DeviceProfile& device);

/// A thread per column. In each step the subgroup loads 16 values of k for each row, one to a thread, and
/// shuffles hand them round, so that no operand is loaded twice and no local memory is used.
Scheme subgroup_scheme();

/// Winograd pays on Gen9 as F(2,3), on channels that fill four subgroups.
bool winograd_pays(const ir::Contraction& product, const Target& target, int tile);

}  // namespace tilewright::schedules::intel_gen9
