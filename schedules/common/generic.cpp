#include "schedules/common/generic.hpp"

namespace tilewright::schedules {
namespace {

/// A schedule of one kernel, whose default is the point of `space` nearest to `wanted`.
Schedule single_kernel(const Problem& problem, const char* name, const char* summary,
                       const Space<Spread>& space, const Spread& wanted,
                       const std::function<ir::Kernel(const ir::Instance&, const Spread&)>& kernel) {
  Schedule schedule{name, 1, problem.target().is_gpu() ? Library::OpenCl : Library::Cpu, summary};
  space.append_to(schedule.knobs);
  schedule.default_config = [config = space.write(space.nearest(wanted))] { return config; };
  schedule.build = problem.builder([=](const ir::Instance& instance, const Config& config) {
    return Kernels{kernel(instance, space.read(config))};
  });
  return schedule;
}

Schedule window_schedule(const Problem& problem, const ir::Window& window, const char* summary,
                         const Spread& wanted) {
  const Target& target = problem.target();
  const Space<Spread> space =
      spread_space("", target, window.element_bytes, window.channels.typical())
          .with({{"pixels", &Spread::run, up_to({1, 2, 3, 4, 5, 6, 7, 8}, window.width.typical())}});
  return single_kernel(problem, "window", summary, space, wanted,
                       [&target](const ir::Instance& instance, const Spread& spread) {
                         return window_kernel(ir::as_window(instance), target, spread);
                       });
}

}  // namespace

Schedule map_schedule(const Problem& problem) {
  const Target& target = problem.target();
  const ir::Map map = ir::as_map(problem.probe());
  return single_kernel(problem, "map", "one vector of outputs an item",
                       spread_space("", target, map.element_bytes, map.columns.typical()),
                       default_spread(target, map.element_bytes, (map.columns * map.rows).typical()),
                       [&target](const ir::Instance& instance, const Spread& spread) {
                         return map_kernel(ir::as_map(instance), target, spread);
                       });
}

Schedule window_schedule(const Problem& problem, int pixels) {
  const Target& target = problem.target();
  const ir::Window window = ir::as_window(problem.probe());
  const int64_t outputs = (window.channels * window.lines * window.width).typical();
  Spread spread = default_spread(target, window.element_bytes, outputs);
  // A vector of channels that lie far apart is loaded lane by lane.
  if (!window.is_packed) spread.lanes = 1;
  const int64_t spare =
      target.is_gpu() ? outputs / spread.lanes / (target.device.compute_units * 256) : pixels;
  spread.run = even_block(window.width, std::clamp<int64_t>(spare, 1, pixels));
  return window_schedule(problem, window,
                         "a vector of channels and a run of pixels an item, which share their loads", spread);
}

Schedule window_schedule(const Problem& problem, Library library, const char* summary, const Spread& wanted) {
  Schedule schedule = window_schedule(problem, ir::as_window(problem.probe()), summary, wanted);
  schedule.library = library;
  return schedule;
}

Schedule row_schedule(const Problem& problem) {
  const Target& target = problem.target();
  const ir::Rows rows = ir::as_rows(problem.probe());
  const bool along = rows.columns == 1;
  const int64_t reductions = (rows.columns * rows.rows).typical();
  const int length = rows.length.typical();
  Spread spread = default_spread(target, rows.element_bytes, reductions * length / 4);
  Space<Spread> space = spread_space("", target, rows.element_bytes, along ? length : rows.columns.typical());
  if (target.is_gpu()) {
    const int64_t most = std::min<int64_t>(length, largest_group(target.device));
    space.entries.push_back({"workers", &Spread::workers, up_to({1, 2, 4, 8, 16, 32, 64, 128, 256}, most)});
    // Each worker takes its share of the positions and then adds up all the parts.
    while (spread.workers < most && spread.workers * spread.workers < int64_t{4} * length &&
           reductions * spread.workers < target.device.compute_units * 4096)
      spread.workers *= 2;
  } else {
    // One accumulator would wait for its own last sum.
    spread.lanes *= 2;
  }
  const auto refusal = [&target, along,
                        bytes = rows.element_bytes *
                                std::ssize(rows.instance.form->reductions)](const Spread& tried) {
    return tried.workers == 1 ? Refusal()
                              : local_memory_refusal(target, bytes * std::max(tried.workers, tried.grain) *
                                                                 (along ? 1 : tried.lanes));
  };
  if (refusal(space.nearest(spread))) spread.workers = 1;
  Schedule schedule =
      single_kernel(problem, "rows",
                    target.is_gpu() ? "the threads of a group share each reduction"
                                    : "vectors along the axis that lies together in memory",
                    space, spread, [&target](const ir::Instance& instance, const Spread& chosen) {
                      return row_kernel(ir::as_rows(instance), target, chosen);
                    });
  schedule.refusal = [=](const Config& config) { return refusal(space.read(config)); };
  return schedule;
}

Schedule plain_schedule(const Problem& problem) {
  return single_kernel(problem, "plain", "one output an item, with no tiles or packing", {}, {},
                       [&target = problem.target()](const ir::Instance& instance, const Spread&) {
                         return plain_kernel(ir::as_contraction(instance), target);
                       });
}

}  // namespace tilewright::schedules
