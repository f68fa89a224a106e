#include "schedules/mali/library.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/opencl/own_panel.hpp"

namespace tilewright::schedules::mali {
namespace {

using ir::Contraction;
namespace own_panel = opencl::own_panel;

enum class Generation { Midgard, Bifrost, Valhall };

/// Unknown names, such as Mali-LODX, belong to recent cores.
Generation generation_of(const DeviceProfile& device) {
  const auto named = [&](const char* model) {
    const size_t start = device.device_name.find(model);
    // G710 is not a G71.
    return start != std::string::npos &&
           device.device_name.find_first_of("0123456789", start + 3) != start + 3;
  };
  if (device.device_name.find("Mali-T") != std::string::npos) return Generation::Midgard;
  return std::ranges::any_of(std::array{"G31", "G51", "G52", "G71", "G72", "G76"}, named)
             ? Generation::Bifrost
             : Generation::Valhall;
}

std::vector<Knob> tile_knobs(const Contraction& c, const Target& /*target*/) {
  return own_panel::knobs(c, 1);
}

Config tile_default(const Contraction& c, const Target& target) {
  const bool half = opencl::has_half_products(c, target);
  const Generation generation = generation_of(target.device);
  // Midgard has few registers but long instruction words to fill, so it takes a small tile and unrolls
  // deeply. Half values pack two to a register, which leaves room for more pixels.
  own_panel::Wish wish{2, half ? 2 : 1, 4, 4, 1, 4};
  if (generation == Generation::Bifrost) wish = {half ? 4 : 2, 1, 4, 4, 1, 2};
  if (generation == Generation::Valhall) wish = {half ? 5 : 4, half ? 2 : 1, 8, 4, 1, 1};
  const double threads_of_a_core = generation == Generation::Valhall ? 512 : 256;
  while (wish.tile_rows * wish.tile_vectors > 1 &&
         own_panel::threads_per_unit(c, target, wish.tile_rows, wish.tile_vectors) < threads_of_a_core) {
    (wish.tile_vectors > 1 ? wish.tile_vectors : wish.tile_rows) /= 2;
  }
  return own_panel::fit(tile_knobs(c, target), wish, c, target);
}

bool winograd_pays(const Contraction& product, const Target& target, int tile) {
  const int largest = product.half_storage || product.rows < 16 ? 2 : std::min(4, target.winograd_tile);
  return tile >= largest && std::min(product.depth, product.columns) >= 32 && product.rows >= 16;
}

// With a row or two there is no tile to speak of. Vectors then run along the reduction, so that both operands
// arrive in long loads, and are summed across their lanes at the end.

Refusal dot_requirement(const Contraction& c, const Target& /*target*/) {
  if (c.rows <= 2 && c.taps == 1 && opencl::depth_lanes(c) == 4) return {};
  return "it is for one or two rows of whole vectors";
}

std::vector<Knob> dot_knobs(const Contraction& c, const Target& target) {
  return {knob_up_to("outputs", {1, 2, 4}, c.columns), knob_up_to("lanes", {4, 8, 16}, c.depth & -c.depth),
          knob_up_to("grain", {1, 4, 8, 16, 32, 64}, largest_group(target.device))};
}

Config dot_default(const Contraction& c, const Target& target) {
  const bool many = int64_t{c.batches} * c.columns >= target.device.compute_units * 512;
  return nearest_config(dot_knobs(c, target), {many ? 4 : 2, c.half_storage ? 16 : 8, 16});
}

Kernels dot_build(const Contraction& c, const Target& target, const Config& config, ir::Operands& operands) {
  const int lanes = knob(config, "lanes");
  const Runs columns{c.columns, knob(config, "outputs")};
  const ir::PackedRhs rhs = ir::pack_rhs(operands, c, 1, c.depth, c.depth);
  Nest nest(lanes, {columns.count(), c.batches * c.rows});
  const Expr batch = nest.axis(1) / c.rows;
  const Expr row = nest.axis(1) % c.rows;
  const Halide::Type type = ir::compute_type(c.result);
  const Halide::RDom step = reduction_domain("k", {c.depth / lanes});
  const Expr k = step.x * lanes + nest.lane();
  const Stage sum = nest.accumulate(
      "sum", {{columns.width}}, ir::literal(type, 0), step, [&](const Expr& total, const Coordinates& at) {
        return total + Halide::cast(type, c.lhs(batch, row, 0, k)) *
                           Halide::cast(type, rhs.at(batch, columns.index(nest.axis(0), at[0]), k, 0));
      });
  nest.finish({{columns.width}, 1}, [&](const Coordinates& at) {
    Expr total = sum.in_lane(0, at);
    for (int lane = 1; lane < lanes; ++lane) total += sum.in_lane(lane, at);
    ir::Store store = c.finish(total, batch, row, columns.index(nest.axis(0), at[0]));
    store.guards.push_back(columns.is_new(nest.axis(0), at[0]));
    return store;
  });
  return after_packing(rhs, target, nest.run_as_groups(knob(config, "grain")));
}

Schedule window(const Problem& problem) {
  const bool half = uses_half(problem.workload().graph, problem.target());
  return window_schedule(
      problem, {Library::Mali, "a vector of channels and a short run of pixels an item, in small groups", 4,
                32, half ? 4 : 2});
}

}  // namespace

ScheduleLibrary library() {
  return {
      {{"dot", Library::Mali, "long vectors along the reduction", dot_requirement, dot_knobs, dot_default,
        [](const Contraction&, const Target&, const Config&) { return Refusal{}; },
        [](const Contraction& c, const Target& target, const Config&) {
          return 1.0 * c.batches * c.rows * c.columns * c.depth / 32 / target.device.compute_units;
        },
        dot_build, [](const Contraction&, const Target&, int) { return false; }},
       {"panel", Library::Mali,
        "register tiles over each thread's own panel of weights, with no local memory", nullptr, tile_knobs,
        tile_default, own_panel::refusal, own_panel::estimate, own_panel::build, winograd_pays}},
      window};
}

}  // namespace tilewright::schedules::mali
