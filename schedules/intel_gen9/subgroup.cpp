#include "schedules/intel_gen9/subgroup.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"
#include "schedules/opencl/direct.hpp"

namespace tilewright::schedules::intel_gen9 {
namespace {

using ir::ceil_div;
using ir::Contraction;
using opencl::GroupTile;

/// A hardware thread has 128 registers of 32 bytes, which at this width are 64 values for each of its
/// threads. The rest go to addresses and to the weights in flight.
constexpr int kMostValues = 32;
/// Hardware threads that keep an execution unit busy, of the 7 that it can hold.
constexpr double kBusyThreads = 4;

GroupTile tile_of(const Contraction& c, const Config& config) {
  GroupTile tile(c, config);
  tile.lanes = 1;
  tile.column_threads = kSubgroupSize;
  return tile;
}

Refusal requirement(const Contraction& c, const Target& target) {
  if (size_of(c.result) > 4) return "shuffles take 32-bit values";
  return lacks_subgroups(target.device);
}

std::vector<Knob> knobs(const Contraction& c, const Target& /*target*/) {
  return {knob_up_to("tile_rows", {1, 2, 4, 6, 7, 8, 10, 12, 14, 16}, c.rows),
          knob_up_to("tile_vectors", {1, 2, 4}, ceil_div(c.columns, kSubgroupSize))};
}

Refusal refusal(const Contraction& c, const Target& target, const Config& config) {
  const GroupTile tile = tile_of(c, config);
  // Without block reads, each row also needs its own address in each thread.
  const int per_row = c.depth % kSubgroupSize == 0 && c.lhs_is_packed && !c.half_storage ? 1 : 4;
  if (tile.tile_rows * (tile.tile_vectors + per_row) > kMostValues)
    return "its tile would spill from the registers";
  if (largest_group(target.device) < kSubgroupSize) return "the device's groups are smaller than a subgroup";
  return {};
}

double estimate(const Contraction& c, const Target& target, const Config& config) {
  const GroupTile tile = tile_of(c, config);
  const double loads_per_product = 1.0 / tile.tile_rows + 1.0 / (kSubgroupSize * tile.tile_vectors);
  const double idleness = std::max(1.0, kBusyThreads * target.device.compute_units / tile.groups());
  return opencl::padded_work(c, tile, target) * (1 + 4 * loads_per_product) * idleness / 8;
}

Config default_config(const Contraction& c, const Target& target) {
  return cheapest(knobs(c, target), c, target, refusal, estimate);
}

Kernels build(const Contraction& c, const Target& target, const Config& config, ir::Operands& operands) {
  const GroupTile tile = tile_of(c, config);
  const int steps = ceil_div(c.reduction(), kSubgroupSize);
  const ir::PackedRhs rhs = ir::pack_rhs(operands, c, tile.block_columns(), c.depth, steps * kSubgroupSize);
  opencl::GroupNest group(c, tile);
  Nest& nest = group.nest;
  const Halide::Var& thread = nest.axis(0);
  const Halide::Type type = ir::compute_type(c.result);

  Stage left = nest.hold("left", {{tile.tile_rows}, 1, 1}, [&](const Coordinates& at) {
    const Expr row = group.readable_row(at[0]);
    // A step within one tap reads 16 neighbours. Otherwise each thread finds its own tap.
    if (const int runs = c.depth / kSubgroupSize; c.depth % kSubgroupSize == 0) {
      return Halide::cast(type, c.lhs(group.batch, row, at[1] / runs, at[1] % runs * kSubgroupSize + thread));
    }
    const Expr position = at[1] * kSubgroupSize + thread;
    return Halide::cast(type,
                        ir::zero_unless(position < static_cast<int>(c.reduction()),
                                        c.lhs(group.batch, row, position / c.depth, position % c.depth)));
  });
  const Halide::RDom r = reduction_domain("k", {kSubgroupSize, steps});
  Stage right = nest.hold("right", {{tile.tile_vectors}, 1, 1}, [&](const Coordinates& at) {
    return Halide::cast(type, rhs.at(group.batch, group.column_block, at[1], group.local_column(at[0])));
  });
  Stage sum = nest.accumulate("sum", {{tile.tile_vectors, tile.tile_rows}}, ir::literal(type, 0), r,
                              [&](const Expr& total, const Coordinates& at) {
                                return total + left.of_thread(r.x, 0, {at[1], r.y}) *
                                                   right({at[0], r.y * kSubgroupSize + r.x});
                              });
  sum.func.update().unroll(r.x).reorder(thread, r.y);
  left.func.compute_at(sum.func, r.y).bound(thread, 0, kSubgroupSize).gpu_threads(thread);
  right.func.compute_at(sum.func, r.x);

  Kernels kernels = after_packing(rhs, target, group.finish(sum));
  kernels.back().subgroup_size = kSubgroupSize;
  return kernels;
}

}  // namespace

Refusal lacks_subgroups(const DeviceProfile& device) {
  for (const char* extension : {"cl_intel_subgroups", "cl_intel_required_subgroup_size"}) {
    if (!device.has_extension(extension)) return std::string("the device lacks ") + extension;
  }
  if (std::ranges::count(device.subgroup_sizes, kSubgroupSize) == 0)
    return "the device has no subgroups of 16";
  return {};
}

bool winograd_pays(const Contraction& product, const Target& /*target*/, int tile) {
  return tile == 2 && product.depth % 64 == 0 && product.columns % 64 == 0 && product.rows >= 16;
}

Scheme subgroup_scheme() {
  return {"subgroup",
          Library::IntelGen9,
          "subgroups of 16 with block reads and shuffles",
          requirement,
          knobs,
          default_config,
          refusal,
          estimate,
          build,
          winograd_pays};
}

}  // namespace tilewright::schedules::intel_gen9
