#include "schedules/common/generic.hpp"

#include <algorithm>

#include "schedules/common/items.hpp"
#include "schedules/common/row_kernel.hpp"

namespace tilewright::schedules {
namespace {

Spread spread_of(const Config& config) { return {knob(config, "lanes"), knob(config, "grain")}; }

std::function<Config()> nearest(const std::vector<Knob>& knobs, const std::vector<int64_t>& wishes) {
  return [config = nearest_config(knobs, wishes)] { return config; };
}

Library generic_library(const Target& target) {
  return target.uses_opencl() ? Library::OpenCl : Library::Cpu;
}

}  // namespace

std::vector<Knob> spread_knobs(const std::string& prefix, const Target& target, int element_bytes,
                               int columns) {
  if (target.uses_opencl()) {
    // An image is written a whole texel at a time.
    return {
        target.uses_images() ? Knob{prefix + "lanes", {4}} : knob_up_to(prefix + "lanes", {1, 2, 4}, columns),
        knob_up_to(prefix + "grain", {1, 16, 32, 64, 128, 256}, largest_group(target.device))};
  }
  const int widest = std::min(4 * target.cpu.vector_bytes / element_bytes, columns);
  return {knob_up_to(prefix + "lanes", {1, 2, 4, 8, 16, 32, 64}, widest),
          {prefix + "grain", {256, 1024, 4096, 16384}}};
}

Schedule map_schedule(const Problem& problem) {
  const Target& target = problem.target();
  const ir::Map map = ir::as_map(problem.probe());
  const Spread spread = default_spread(target, map.element_bytes, int64_t{map.columns} * map.rows);
  Schedule schedule{.name = "map",
                    .library = generic_library(target),
                    .summary = "one vector of outputs an item",
                    .knobs = spread_knobs("", target, map.element_bytes, map.columns)};
  schedule.default_config = nearest(schedule.knobs, {spread.lanes, spread.grain});
  schedule.build = problem.builder([&target](ir::Operands& operands, const Config& config) {
    return Kernels{map_kernel(ir::as_map(operands), target, spread_of(config))};
  });
  return schedule;
}

Schedule window_schedule(const Problem& problem, int pixels) {
  const Target& target = problem.target();
  const ir::Window window = ir::as_window(problem.probe());
  const int64_t outputs = int64_t{window.channels} * window.lines * window.width;
  Spread spread = default_spread(target, window.element_bytes, outputs);
  // A vector of channels that lie far apart is loaded lane by lane.
  if (problem.probe().layout_of(problem.probe().anchor()->inputs[0]).strides[1] != 1) spread.lanes = 1;
  if (target.uses_opencl()) {
    pixels = static_cast<int>(
        std::clamp<int64_t>(outputs / spread.lanes / (target.device.compute_units * 256), 1, pixels));
  }
  Schedule schedule{.name = "window",
                    .library = generic_library(target),
                    .summary = "a vector of channels and a run of pixels an item, which share their loads",
                    .knobs = spread_knobs("", target, window.element_bytes, window.channels)};
  schedule.knobs.push_back(knob_up_to("pixels", {1, 2, 3, 4, 5, 6, 7, 8}, window.width));
  const int even_runs = ir::ceil_div(window.width, ir::ceil_div(window.width, pixels));
  schedule.default_config = nearest(schedule.knobs, {spread.lanes, spread.grain, even_runs});
  schedule.build = problem.builder([&target](ir::Operands& operands, const Config& config) {
    return Kernels{window_kernel(ir::as_window(operands), target, spread_of(config), knob(config, "pixels"))};
  });
  return schedule;
}

Schedule window_schedule(const Problem& problem, const WindowStyle& style) {
  Schedule schedule = window_schedule(problem, style.pixels);
  const bool in_runs =
      style.pools_in_runs || !std::holds_alternative<ops::Pool>(problem.probe().anchor()->op);
  schedule.library = style.library;
  schedule.summary = style.summary;
  schedule.default_config =
      nearest(schedule.knobs, {style.lanes, style.group_size, in_runs ? style.pixels : 1});
  return schedule;
}

Schedule row_schedule(const Problem& problem) {
  const Target& target = problem.target();
  const ir::Rows rows = ir::as_rows(problem.probe());
  const bool along = rows.columns == 1;
  const int64_t reductions = int64_t{rows.columns} * rows.rows;
  Spread spread = default_spread(target, rows.element_bytes, reductions * rows.length / 4);
  Schedule schedule{
      .name = "rows",
      .library = generic_library(target),
      .knobs = spread_knobs("", target, rows.element_bytes, along ? rows.length : rows.columns)};
  int64_t workers = 1;
  if (target.uses_opencl()) {
    schedule.summary = "the threads of a group share each reduction";
    schedule.knobs.push_back(knob_up_to("workers", {1, 2, 4, 8, 16, 32, 64, 128, 256},
                                        std::min<int64_t>(rows.length, largest_group(target.device))));
    // Each worker takes its share of the positions and then adds up all the parts.
    while (workers * workers < 4 * rows.length && reductions * workers < target.device.compute_units * 4096)
      workers *= 2;
    schedule.refusal = [&target, rows](const Config& config) -> Refusal {
      if (knob(config, "workers") == 1) return {};
      const int64_t bytes = std::max(knob(config, "workers"), knob(config, "grain")) *
                            (rows.columns == 1 ? 1 : knob(config, "lanes")) * rows.element_bytes *
                            static_cast<int64_t>(rows.passes.size());
      return local_memory_refusal(target, bytes);
    };
  } else {
    schedule.summary = "vectors along the axis that lies together in memory";
    // One accumulator would wait for its own last sum.
    spread.lanes *= 2;
  }
  schedule.default_config = nearest(schedule.knobs, {spread.lanes, spread.grain, workers});
  schedule.build = problem.builder([&target](ir::Operands& operands, const Config& config) {
    return Kernels{row_kernel(ir::as_rows(operands), target, spread_of(config),
                              target.uses_opencl() ? knob(config, "workers") : 1)};
  });
  return schedule;
}

Schedule plain_schedule(const Problem& problem) {
  const Target& target = problem.target();
  return {.name = "plain",
          .library = generic_library(target),
          .summary = "one output an item, with no tiles or packing",
          .default_config = [] { return Config{}; },
          .build = problem.builder([&target](ir::Operands& operands, const Config&) {
            return Kernels{plain_kernel(ir::as_contraction(operands), target)};
          })};
}

}  // namespace tilewright::schedules
