// The direct kernel as the mobile libraries run it: each thread has a panel of weights to itself.
#pragma once

#include "schedules/opencl/direct.hpp"

namespace tilewright::schedules::opencl::own_panel {

/// A default, before it is fitted to the contraction. The members are the knobs, in their order.
struct Wish {
  int64_t tile_rows, tile_vectors, row_threads, column_threads, slices, unroll;
};

/// `most_slices` is 1 where local memory is not worth using.
std::vector<Knob> knobs(const ir::Contraction& contraction, int most_slices);
/// The config nearest to the wish that the device can launch.
Config fit(const std::vector<Knob>& space, Wish wish, const ir::Contraction& contraction,
           const Target& target);
Refusal refusal(const ir::Contraction& contraction, const Target& target, const Config& config);
double estimate(const ir::Contraction& contraction, const Target& target, const Config& config);
Kernels build(const ir::Contraction& contraction, const Target& target, const Config& config,
              ir::Operands& operands);

/// The threads that a tile of this size gives each compute unit.
double threads_per_unit(const ir::Contraction& contraction, const Target& target, int64_t rows,
                        int64_t vectors);

}  // namespace tilewright::schedules::opencl::own_panel
