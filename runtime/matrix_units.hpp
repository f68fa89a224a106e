// The instructions that multiply small matrices, one row for each. Schedules, the emitter and the check of a
// package against a device all read this table.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/device.hpp"

namespace tilewright {

/// The threads of a warp together add the product of two matrices of halves to a matrix of floats.
///
/// They form a grid of `row_threads` by `column_threads`. Each has the rows that lie a grid apart from its
/// own, a run of the depth in each, and four neighbouring columns of the sums. An instruction that deals its
/// operands out in another way needs its own schedule.
struct MatrixUnit {
  /// Of the function that kernels call.
  std::string_view name;
  /// For messages.
  std::string_view needs;
  bool (*is_on)(const DeviceProfile&);
  int row_threads, column_threads;
  int rows, columns, depth;
  /// What one call takes of a compute unit.
  double cycles;
};

inline constexpr std::array kMatrixUnits = {
    // Four of mma.sync.m16n8k16.
    MatrixUnit{"nvidia_mma", "NVIDIA's tensor cores of compute capability 8 or later",
               [](const DeviceProfile& device) { return device.compute_capability >= 8; }, 8, 4, 16, 16, 32,
               6.4},
};

/// Null if it has none.
inline const MatrixUnit* matrix_unit_of(const DeviceProfile& device) {
  const auto* found =
      std::ranges::find_if(kMatrixUnits, [&](const MatrixUnit& unit) { return unit.is_on(device); });
  return found == kMatrixUnits.end() ? nullptr : found;
}

}  // namespace tilewright
