// Attention by teams of threads. A team has a few queries, and its workers share out each block of keys,
// first for the scores and then for the sums.
#pragma once

#include <bit>
#include <numeric>

#include "ir/attention.hpp"
#include "schedules/common/spread.hpp"

namespace tilewright::schedules {

/// With no more than these, a kernel mostly waits for its keys and values.
inline constexpr int kFewQueries = 4;

/// In a block each worker scores `tile_keys` keys for its team's `tile_rows` queries. With `stages`, the
/// group first copies the block's keys to local memory.
struct Teams {
  int lanes = 1, workers = 1, teams = 1, tile_rows = 1, tile_keys = 1, stages = 0;
  /// The groups that share the keys of a query.
  int parts = 1;
};

/// What follows from a config.
struct TeamPlan : Teams {
  TeamPlan(const Teams& config, const ir::Attention& a)
      : Teams(config),
        depth_lanes(std::gcd(lanes, a.depth)),
        width_lanes(std::gcd(lanes, a.width)),
        vectors(a.width / width_lanes),
        columns(std::min(workers, static_cast<int>(std::bit_ceil(static_cast<unsigned>(vectors))))),
        key_pitch(a.depth + depth_lanes) {}

  int threads() const { return workers * teams; }
  int rows() const { return teams * tile_rows; }
  int block_keys() const { return workers * tile_keys; }
  int shares() const { return workers / columns; }
  int tile_vectors() const { return ceil_div(vectors, columns); }
  int sums() const { return tile_rows * tile_vectors() * width_lanes; }
  /// The pitches keep the threads of a warp on different banks.
  int weight_pitch() const { return rows() + tile_rows; }
  int64_t local_bytes(const Target& target) const {
    const int exchanging = machine_of(target).exchanging_threads;
    const int joined_parts = exchanging > 1 && workers <= exchanging ? 0 : 2 * tile_rows;
    return int64_t{4} * ((rows() + stages * block_keys()) * key_pitch + block_keys() * weight_pitch() +
                         threads() * (joined_parts + (shares() > 1 ? sums() : 0)));
  }

  /// A row of values is `vectors` vectors, which `columns` workers share out. The other workers take other
  /// keys.
  int depth_lanes, width_lanes, vectors, columns, key_pitch;
};

ir::Kernel team_kernel(const ir::Attention& a, const Teams& config, const Target& target);

}  // namespace tilewright::schedules
