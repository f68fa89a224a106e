#include "schedules/intel_gen9/library.hpp"

#include <numeric>

#include "ir/window.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/intel_gen9/subgroup.hpp"
#include "schedules/opencl/direct.hpp"

namespace tilewright::schedules::intel_gen9 {
namespace {

using ir::Contraction;
using opencl::GroupTile;

// Without subgroups, a group's threads take a pixel each and the same columns, whose weights they stage
// together.

Refusal requirement(const Contraction& c, const Target& target) {
  if (!subgroup_scheme().requirement(c, target)) return "subgroups do the same without local memory";
  return {};
}

std::vector<Knob> knobs(const Contraction& c, const Target& /*target*/) {
  const int vectors = ir::ceil_div(c.columns, opencl::column_lanes(c));
  return {knob_up_to("tile_rows", {1, 2, 4}, c.rows), knob_up_to("tile_vectors", {1, 2, 4}, vectors),
          knob_up_to("row_threads", {1, 2, 4, 8, 16, 32, 64}, c.rows),
          knob_up_to("column_threads", {1, 2, 4, 8, 16}, vectors),
          knob_up_to("unroll", {1, 2, 3, 4}, c.depth / opencl::depth_lanes(c))};
}

Refusal refusal(const Contraction& c, const Target& target, const Config& config) {
  const GroupTile tile(c, config);
  if (tile.sums() > 32) return "its tile would spill from the registers";
  return tile.refusal(
      target,
      int64_t{tile.block_columns()} * knob(config, "unroll") * opencl::depth_lanes(c) * tile.sum_bytes + 32);
}

Config default_config(const Contraction& c, const Target& target) {
  const int depth_vectors = c.depth / opencl::depth_lanes(c);
  const int unroll = depth_vectors <= 3 ? depth_vectors : std::gcd(depth_vectors, 4);
  // With too few pixels for the 16 threads, they spread over the columns.
  if (c.rows < 16) return nearest_config(knobs(c, target), {1, 1, 1, 16, unroll});
  const double threads_per_unit =
      1.0 * c.batches * c.rows * ir::ceil_div(c.columns, 16) / target.device.compute_units;
  return nearest_config(knobs(c, target), {threads_per_unit >= 512 ? 2 : 1, 4, 16, 1, unroll});
}

double estimate(const Contraction& c, const Target& target, const Config& config) {
  return opencl::padded_work(c, GroupTile(c, config), target) / 4;
}

Kernels build(const Contraction& c, const Target& target, const Config& config, ir::Operands& operands) {
  return opencl::direct_kernels(c, GroupTile(c, config),
                                {knob(config, "unroll"), opencl::has_half_products(c, target), true}, target,
                                operands);
}

Schedule window(const Problem& problem) {
  Schedule schedule = window_schedule(
      problem, {Library::IntelGen9, "a channel and a run of pixels an item", 1, kSubgroupSize, 8, true});
  if (lacks_subgroups(problem.target().device) ||
      ir::as_window(problem.probe()).channels % kSubgroupSize != 0)
    return schedule;
  schedule.name = "subgroup_window";
  schedule.summary = "a subgroup over 16 channels, which block reads load, and a run of pixels";
  schedule.knobs[0].values = {1};
  schedule.knobs[1].values = {kSubgroupSize};
  schedule.build = [plan_of = schedule.build](const Config& config) {
    ir::Plan plan = plan_of(config);
    plan.kernels[0].subgroup_size = kSubgroupSize;
    return plan;
  };
  return schedule;
}

}  // namespace

ScheduleLibrary library() {
  return {{subgroup_scheme(),
           {"local_weights", Library::IntelGen9, "a thread per pixel, with weights staged in local memory",
            requirement, knobs, default_config, refusal, estimate, build, winograd_pays}},
          window};
}

}  // namespace tilewright::schedules::intel_gen9
