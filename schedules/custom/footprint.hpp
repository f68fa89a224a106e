// The part of a tensor that some loops read.
#pragma once

#include <map>

#include "ir/indexing.hpp"

namespace tilewright::schedules::custom {

/// A box of constant size, whose place depends on the outer loops.
struct Box {
  ir::Coordinates first;
  Shape extents;
};

/// A box inside `limit` that holds all of `reads`, as the counters in `varying` run from 0 to their extents.
/// The reads lie inside `limit`, and that inside `shape`. An axis that is hard to follow is taken whole.
Box footprint(const std::vector<ir::Coordinates>& reads, const std::map<std::string, int>& varying,
              const Shape& shape, const Box& limit);

}  // namespace tilewright::schedules::custom
