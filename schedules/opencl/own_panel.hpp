// Contractions as phones' GPUs like them. Each thread has a run of neighbouring rows and a panel of weights
// to itself, so its inner loop moves two pointers and loads at constant offsets from them.
#pragma once

#include "schedules/opencl/group_tile.hpp"

namespace tilewright::schedules {

/// The body of a template. `unroll` counts steps of four along the depth.
struct OwnPanel : Product {
  /// Beyond this many columns, too many threads would each compute the same depthwise convolution.
  static constexpr int kInliningColumns = 32;

  const Machine& machine = machine_of(target);

  Space<Tiling> space() const;
  Tiling initial() const;
  Refusal refusal(const Tiling& tiling) const;
  double estimate(const Tiling& tiling) const;
  Kernels build(const Tiling& tiling, ir::Operands& operands) const;

 private:
  GroupTile tile_of(const Tiling& tiling) const;
};

/// Adds a thread's products to its sums.
void multiply_own_panel(const Group& group, const Tile& sum);

/// The same for narrow weights, where each step is whole words under one scale.
bool suits_word_loops(const GroupTile& tile);
bool takes_words_in_half(const GroupTile& tile);
void multiply_words(const Group& group, const Tile& sum);

/// Midgard holds all of a step's loads at once, in few registers.
inline bool is_tight(const Machine& machine) {
  return machine.hoists_loads && machine.thread_registers <= 64;
}

/// How the first loop is cut up.
struct PanelSteps {
  explicit PanelSteps(const GroupTile& tile);

  /// Whether a step is a whole line of taps, whose loads neighbouring pixels share. That is for a lhs that
  /// has no vectors along the depth, such as a network's first. Otherwise a step lies within one tap.
  bool spans_taps;
  /// The values along the depth that a step takes, and the pixels of a line that it reads.
  int depth, pixels;
  /// The most lanes of one load.
  int lhs_lanes, rhs_lanes;
};

}  // namespace tilewright::schedules
