// The library for Intel's integrated GPUs.
#include <numeric>

#include "ir/elementwise.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/libraries.hpp"
#include "schedules/opencl/direct.hpp"

namespace tilewright::schedules {
namespace {

constexpr int kSubgroupSize = 16;

Refusal lacks_subgroups(const DeviceProfile& device) {
  for (const char* extension : {"cl_intel_subgroups", "cl_intel_required_subgroup_size"}) {
    if (!device.has_extension(extension)) return std::string("the device lacks ") + extension;
  }
  if (std::ranges::count(device.subgroup_sizes, kSubgroupSize) == 0)
    return "the device has no subgroups of 16";
  return {};
}

struct IntelProduct : Product {
  const Machine& machine = machine_of(target);

  /// The other half of a thread's registers go to addresses and to the weights in flight.
  int most_values() const { return machine.thread_registers / 2; }
  bool winograd_pays(int tile) const {
    return tile == 2 && c.depth % 64 == 0 && c.columns % 64 == 0 && n.rows >= 16;
  }
};

/// A group is one subgroup, with a thread for each of 16 columns. The threads load 16 values of a row
/// together, and hand them round by shuffles.
struct Subgroup : IntelProduct {
  static constexpr TemplateInfo kInfo = {"subgroup", 1, Library::IntelGen9,
                                         "subgroups of 16 with block reads and shuffles", 4 * kSubgroupSize};

  GroupTile tile_of(const Tiling& tiling) const {
    GroupTile tile(*this, tiling);
    tile.lanes = 1;
    tile.column_threads = kSubgroupSize;
    return tile;
  }

  Refusal requirement() const {
    return size_of(c.result) > 4 ? "shuffles take 32-bit values" : lacks_subgroups(target.device);
  }

  Space<Tiling> space() const {
    return {{{"tile_rows", &Tiling::tile_rows, up_to({1, 2, 4, 6, 7, 8, 10, 12, 14, 16}, n.rows)},
             {"tile_vectors", &Tiling::tile_vectors, up_to({1, 2, 4}, ceil_div(n.columns, kSubgroupSize))}}};
  }

  int values_of(const Tiling& tiling, int per_row) const {
    return tiling.tile_rows * (tiling.tile_vectors + per_row + c.lhs_taps / 3) + c.lhs_taps;
  }

  Refusal refusal(const Tiling& tiling) const {
    // Without block reads, each row also needs its own address in each thread.
    if (values_of(tiling, c.depth % kSubgroupSize == 0 && c.lhs_is_packed && !c.half_storage ? 1 : 4) >
        most_values())
      return "its tile would spill from the registers";
    if (largest_group(target.device) < kSubgroupSize)
      return "the device's groups are smaller than a subgroup";
    return {};
  }

  double estimate(const Tiling& tiling) const {
    const GroupTile tile = tile_of(tiling);
    const double loads_per_product = 1.0 / tile.tile_rows + 1.0 / (kSubgroupSize * tile.tile_vectors);
    // A little over half of its hardware threads keep an execution unit busy.
    const int busy_threads = machine.resident_warps / 2 + 1;
    const double idleness =
        std::max(1.0, 1.0 * busy_threads * target.device.compute_units / tile.typical_groups());
    const double convolving = (6.0 * c.lhs_taps + c.lhs_work) / tile.block_columns();
    // The rows of a strided 1x1 convolution each keep a pointer, and may then spill.
    const double spilling = c.lines && c.taps == 1 && values_of(tiling, 3) > most_values() ? 4 : 0;
    return tile.padded_work() * (1 + 4 * loads_per_product + convolving + spilling) * idleness / 8 +
           tile.holding_cycles(machine);
  }

  Tiling initial() const { return space().cheapest(*this); }

  /// A step within one tap reads 16 neighbours. Otherwise each thread finds its own tap.
  Expr lhs_of_step(const Expr& batch, const Expr& row, const Expr& step) const {
    if (const Size runs = c.depth / kSubgroupSize; c.depth % kSubgroupSize == 0)
      return c.lhs(batch, row, step / runs, step % runs * kSubgroupSize + thread());
    const Expr position = step * kSubgroupSize + thread();
    return ir::zero_unless(position < c.reduction(),
                           c.lhs(batch, row, position / c.depth, position % c.depth));
  }

  Kernels build(const Tiling& tiling, ir::Operands& operands) const {
    const GroupTile tile = tile_of(tiling);
    return group_kernels(
        tile, {tile.block_columns(), 1, kSubgroupSize, kSubgroupSize}, operands,
        [&](const Group& group, const Tile& sum) {
          LoopNest& nest = group.nest;
          const Halide::Type type = sum.array.type;
          nest.loop(LoopKind::Serial, ceil_div(c.reduction(), kSubgroupSize), [&](const Expr& step) {
            const Tile left = nest.hold({{tile.tile_rows}, 1, "left"}, [&](const Coordinates& at) {
              return Halide::cast(type, lhs_of_step(group.batch, group.readable_row(at[0]), step));
            });
            const auto multiply = [&](const Expr& k) {
              const Tile right = nest.hold({{tile.tile_vectors}, 1, "right"}, [&](const Coordinates& at) {
                return Halide::cast(type, group.rhs.at(group.batch, group.column_block,
                                                       step * kSubgroupSize + k, group.local_column(at[0])));
              });
              nest.loop(LoopKind::Unrolled, tile.tile_rows, [&](const Expr& row) {
                const Tile shared =
                    nest.hold({{}, 1, "lane"}, ir::call(ir::kShuffleCall, type, {left({row}), k}));
                nest.for_each({{tile.tile_vectors}}, [&](const Coordinates& at) {
                  nest.assign(sum.array, sum.index({at[0], row}),
                              c.accumulate(sum({at[0], row}), shared(), right(at)));
                });
              });
            };
            nest.in_threads([&] { nest.loop(LoopKind::Unrolled, kSubgroupSize, multiply); });
          });
        });
  }
};

/// Without subgroups, a group's threads take a pixel each and the same columns, whose weights they stage
/// together.
struct LocalWeights : IntelProduct {
  static constexpr TemplateInfo kInfo = {"local_weights", 1, Library::IntelGen9,
                                         "a thread per pixel, with weights staged in local memory", 16};

  Refusal requirement() const {
    return Subgroup{*this}.requirement() ? Refusal() : "subgroups do the same without local memory";
  }

  Space<Tiling> space() const {
    return {{{"tile_rows", &Tiling::tile_rows, up_to({1, 2, 4}, n.rows)},
             {"tile_vectors", &Tiling::tile_vectors, up_to({1, 2, 4}, column_vectors(c))},
             {"row_threads", &Tiling::row_threads, up_to({1, 2, 4, 8, 16, 32, 64}, n.rows)},
             {"column_threads", &Tiling::column_threads, up_to({1, 2, 4, 8, 16}, column_vectors(c))},
             {"unroll", &Tiling::unroll, up_to({1, 2, 3, 4}, n.depth / depth_lanes(c))}}};
  }

  Refusal refusal(const Tiling& tiling) const {
    const GroupTile tile(*this, tiling);
    if (tile.sums() > most_values()) return "its tile would spill from the registers";
    return tile.refusal(size_of(c.result) * tile.block_columns() * tile.unroll * depth_lanes(c) + 32);
  }

  Tiling initial() const {
    const int depth_vectors = n.depth / depth_lanes(c);
    const int unroll = c.lhs_taps > 0 ? 1 : depth_vectors <= 3 ? depth_vectors : std::gcd(depth_vectors, 4);
    // With too few pixels for the 16 threads, they spread over the columns.
    if (n.rows < 16) return space().nearest({1, 1, 1, 16, 1, unroll});
    const double threads_per_unit =
        1.0 * n.batches * n.rows * ceil_div(n.columns, 16) / target.device.compute_units;
    return space().nearest({threads_per_unit >= 512 && c.lhs_taps == 0 ? 2 : 1, 4, 16, 1, 1, unroll});
  }

  double estimate(const Tiling& tiling) const {
    const GroupTile tile(*this, tiling);
    return tile.padded_work() / 4 + tile.holding_cycles(machine);
  }

  Kernels build(const Tiling& tiling, ir::Operands& operands) const {
    return direct_kernels({*this, tiling}, true, operands);
  }
};

constexpr Spread kWindowSpread = {1, kSubgroupSize, 8};

bool suits_subgroups(const ir::Window& window, const Target& target) {
  return !lacks_subgroups(target.device) && window.channels % kSubgroupSize == 0;
}

ir::Kernel default_window(const ir::Window& window, const Target& target) {
  Spread spread = kWindowSpread;
  spread.grain = fitting_lanes(spread.grain, static_cast<int>(largest_group(target.device)));
  ir::Kernel kernel = window_kernel(window, target, spread);
  if (spread.grain == kSubgroupSize && suits_subgroups(window, target)) kernel.subgroup_size = kSubgroupSize;
  return kernel;
}

Schedule window(const Problem& problem) {
  Schedule schedule =
      window_schedule(problem, Library::IntelGen9, "a channel and a run of pixels an item", kWindowSpread);
  if (!suits_subgroups(ir::as_window(problem.probe()), problem.target())) return schedule;
  schedule.name = "subgroup_window";
  schedule.summary = "a subgroup over 16 channels, which block reads load, and a run of pixels";
  schedule.knobs[0].values = {1};
  schedule.knobs[1].values = {kSubgroupSize};
  schedule.build = [plain = schedule.build](const Config& config) {
    ir::Pipeline pipeline = plain(config);
    pipeline.kernels[0].subgroup_size = kSubgroupSize;
    return pipeline;
  };
  return schedule;
}

}  // namespace

ScheduleLibrary intel_gen9_library() {
  return {{template_of<Subgroup>(), template_of<LocalWeights>()}, window, default_window};
}

}  // namespace tilewright::schedules
