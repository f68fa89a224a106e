// The schedules of an attention by teams of threads: with a query's keys in one group, or in several.
#include <cmath>

#include "schedules/common/attention.hpp"
#include "schedules/common/attention_teams.hpp"

namespace tilewright::schedules {
namespace {

struct Shared {
  ir::Attention a;
  const Target& target;

  int widest() const { return target.is_gpu() ? 4 : target.cpu.vector_bytes / 4; }

  Space<Teams> space() const {
    const int64_t threads = target.is_gpu() ? largest_group(target.device) : 1;
    const int queries = a.queries.typical();
    return {
        {{"lanes", &Teams::lanes, {widest() / 2, widest()}},
         {"workers", &Teams::workers, up_to({1, 2, 4, 8, 16, 32, 64, 128, 256}, threads)},
         {"teams", &Teams::teams, up_to({1, 2, 4, 8, 16, 32}, std::min<int64_t>(threads, 2 * queries - 1))},
         {"tile_rows", &Teams::tile_rows, up_to({1, 2, 4, 8}, 2 * queries - 1)},
         {"tile_keys", &Teams::tile_keys, {1, 2, 4, 8}},
         {"stages", &Teams::stages, up_to({0, 1}, target.is_gpu() && queries > 1 ? 1 : 0)}}};
  }

  int registers(const TeamPlan& p) const {
    // The sums, one line of values, and the same for the scores.
    return p.sums() + p.tile_vectors() * p.width_lanes + p.tile_rows * (p.tile_keys + p.depth_lanes + 3) +
           p.tile_keys * p.depth_lanes + machine_of(target).address_registers;
  }

  Refusal refusal(const Teams& config) const {
    const TeamPlan p(config, a);
    if (!target.is_gpu())
      return p.tile_rows * p.tile_keys > 16 ? Refusal("its tile has more than 16 sums") : Refusal();
    if (p.threads() > std::min<int64_t>(256, largest_group(target.device)))
      return "its group has too many threads";
    if (p.sums() > ir::kWidestHead) return "its tile has too many sums";
    return local_memory_refusal(target, p.local_bytes(target));
  }

  double estimate(const Teams& config) const {
    const TeamPlan p(config, a);
    const Machine& machine = machine_of(target);
    const double groups = 1.0 * a.batches.typical() * ceil_div(a.queries.typical(), p.rows()),
                 blocks = ceil_div(a.keys.typical(), p.block_keys());
    const double scores = p.tile_rows * p.tile_keys, line = 1.0 * a.depth / p.depth_lanes,
                 steps = 1.0 * p.block_keys() / p.shares();
    if (!target.is_gpu()) {
      const double block = scores * (line + p.depth_lanes + 12 + 1.0 * p.vectors) +
                           p.tile_keys * (line + p.vectors) + p.tile_rows * (30.0 + p.vectors);
      return groups * blocks * block / std::min<double>(groups, target.cpu.threads) + machine.launch;
    }
    const double copies = p.stages * line * p.block_keys() / p.threads();
    const double local_loads =
        line * (p.tile_rows + p.stages * p.tile_keys) + copies + steps + p.tile_rows * p.workers;
    const double loads = copies + (1 - p.stages) * line * p.tile_keys + steps * p.tile_vectors();
    const double instructions =
        scores * (a.depth + 24) + steps * (p.sums() + 2) + 2 * (local_loads + loads) + 40;
    // Unless they are staged, each worker's key lies in a cache line of its own.
    const double load_cycles = 2 * local_loads + 3 * loads +
                               (1 - p.stages) * line * p.tile_keys * std::min(p.workers, machine.warp) / 2;
    const double busy =
        ceil_div(p.threads(), machine.warp) * std::max(instructions / machine.issue_width, load_cycles);
    const double latency = 2.5 * instructions + machine.load_latency * (1 + loads / 6);
    const double resident = machine.groups_with(registers(p), p.threads(), p.local_bytes(target));
    const double each_unit = std::ceil(groups / target.device.compute_units);
    // Mesa gives this kernel no more on Adreno.
    const int most_registers =
        target.is_mobile() ? std::min(machine.thread_registers, 128) : machine.thread_registers;
    const double spilling = registers(p) > most_registers ? 10 : 1;
    return spilling * blocks * std::hypot(each_unit * busy, std::ceil(each_unit / resident) * latency) +
           machine.launch;
  }

  bool has_traits() const { return target.is_gpu(); }

  Traits traits(const Teams& config) const {
    const TeamPlan p(config, a);
    const Machine& machine = machine_of(target);
    const int queries = a.queries.typical(), keys = a.keys.typical();
    const double per_unit =
        1.0 * a.batches.typical() * ceil_div(queries, p.rows()) / target.device.compute_units;
    const double resident = machine.groups_with(registers(p), p.threads(), p.local_bytes(target));
    return traits_of(estimate(config), a.batches.typical(), queries, keys, a.depth, a.width, p.lanes,
                     p.workers, p.teams, p.tile_rows, p.tile_keys, p.stages, p.tile_vectors(), p.shares(),
                     registers(p), p.local_bytes(target), padding(p.threads(), machine.warp),
                     padding(queries, p.rows()), padding(keys, p.block_keys()),
                     ceil_div(keys, p.block_keys()), per_unit, std::ceil(per_unit), resident,
                     std::ceil(per_unit / resident));
  }

  Teams initial() const {
    // On a phone local memory is no nearer than the cache.
    return space()
        .narrowed({{&Teams::lanes, {widest()}}, {&Teams::stages, {0, target.is_mobile() ? 0 : 1}}})
        .cheapest(*this);
  }

  ir::Kernel build(const Teams& config) const { return team_kernel(a, config, target); }
};

/// A few queries fill a large device only if several groups share the keys of each.
struct Split {
  ir::Attention a;
  const Target& target;

  static constexpr int64_t kMostScratch = 1 << 24;
  Shared part(const Teams& config) const { return {ir::part_sizes(a, config.parts), target}; }

  Space<Teams> space() const {
    return Shared{a, target}.space().with({{"parts", &Teams::parts, {2, 4, 8, 16}}});
  }

  Refusal refusal(const Teams& config) const {
    if ((a.batches * a.queries).most() * a.width * config.parts > kMostScratch)
      return "its parts would take too much memory";
    return part(config).refusal(config);
  }

  double estimate(const Teams& config) const {
    return part(config).estimate(config) + machine_of(target).launch;
  }

  /// About a group for each compute unit. It does not depend on the keys, so one variant serves a growing
  /// cache.
  Teams initial() const {
    Teams config = space().nearest(
        {.lanes = 4,
         .workers = 128,
         .parts = 3 * static_cast<int>(target.device.compute_units) / 2 / (a.batches * a.queries).typical()});
    while (config.parts > 2 && refusal(config)) config.parts /= 2;
    return config;
  }
};

}  // namespace

std::optional<Schedule> split_attention(const Problem& problem, const ir::AttentionNodes& nodes) {
  // With fewer keys, the second kernel costs more than the parts save.
  constexpr int kFewestKeys = 128;
  const Target& target = problem.target();
  const auto self =
      std::make_shared<const Split>(Split{ir::as_attention(*problem.probe().operands, nodes), target});
  const ir::Attention& a = self->a;
  if (target.library != Library::OpenCl || a.queries.typical() > kFewQueries ||
      a.keys.typical() < kFewestKeys)
    return std::nullopt;
  Schedule schedule =
      bind_settings(self, {"split_attention", 1, Library::OpenCl,
                           "groups that share out the keys, and a kernel that joins their parts"});
  const bool leaves_units_idle = 4 * (a.batches * a.queries).typical() <= target.device.compute_units;
  schedule.standing = target.has_convoys() && leaves_units_idle ? Standing::Preferred : Standing::Reserve;
  schedule.build = problem.builder([=, &target](const ir::Instance& instance, const Config& config) {
    const Teams teams = self->space().read(config);
    const auto [part, join] =
        ir::split_keys(*instance.operands, ir::as_attention(*instance.operands, nodes), teams.parts);
    return Kernels{Shared{part, target}.build(teams),
                   map_kernel(join, target, {.grain = default_spread(target, 4, 0).grain})};
  });
  return schedule;
}

Schedule shared_attention(const Problem& problem, const ir::AttentionNodes& nodes) {
  return attention_schedule<Shared>(problem, nodes, "attention",
                                    "teams that share each block of keys, with the softmax in steps");
}

}  // namespace tilewright::schedules
