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

int64_t most_workers(const ir::Rows& rows, const Target& target) {
  return std::min<int64_t>(rows.length.typical(), largest_group(target.device));
}

Space<Spread> row_space(const ir::Rows& rows, const Target& target) {
  Space<Spread> space = spread_space("", target, rows.element_bytes,
                                     (rows.columns == 1 ? rows.length : rows.columns).typical());
  if (!target.is_gpu()) return space;
  return space.with(
      {{"workers", &Spread::workers, up_to({1, 2, 4, 8, 16, 32, 64, 128, 256}, most_workers(rows, target))}});
}

Refusal row_refusal(const ir::Rows& rows, const Target& target, const Spread& spread) {
  if (spread.workers == 1) return {};
  return local_memory_refusal(target, rows.element_bytes * std::ssize(rows.instance.form->reductions) *
                                          std::max(spread.workers, spread.grain) *
                                          (rows.columns == 1 ? 1 : spread.lanes));
}

}  // namespace

Schedule map_schedule(const Problem& problem) {
  const Target& target = problem.target();
  int element_bytes = 0, columns = 0;
  Size elements;
  for (const ir::Map& map : ir::as_maps(problem.probe())) {
    element_bytes = std::max(element_bytes, map.element_bytes);
    columns = std::max(columns, map.columns.typical());
    elements += map.columns * map.rows;
  }
  return single_kernel(problem, "map", "one vector of outputs an item",
                       spread_space("", target, element_bytes, columns),
                       default_spread(target, element_bytes, elements.typical()),
                       [&target](const ir::Instance& instance, const Spread& spread) {
                         return map_kernel(ir::as_maps(instance), target, spread);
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

Spread default_row_spread(const ir::Rows& rows, const Target& target) {
  const int64_t reductions = (rows.columns * rows.rows).typical();
  const int length = rows.length.typical();
  Spread spread = default_spread(target, rows.element_bytes, reductions * length / 4);
  if (const int warp = machine_of(target).exchanging_threads; warp > 1 && rows.columns == 1) {
    // A warp joins its parts at little cost, so each worker gets only a few vectors.
    spread.lanes = length >= 4 * 16 ? 4 : 1;
    const int vectors = ceil_div(length, spread.lanes),
              each = reductions * vectors >= target.device.compute_units * 1024 ? 4 : 2;
    while (spread.workers < most_workers(rows, target) &&
           spread.workers * (spread.workers < warp ? 1 : each) < vectors)
      spread.workers *= 2;
  } else if (target.is_gpu()) {
    // Each worker takes its share of the positions and then adds up all the parts.
    while (spread.workers < most_workers(rows, target) &&
           spread.workers * spread.workers < int64_t{4} * length &&
           reductions * spread.workers < target.device.compute_units * 4096)
      spread.workers *= 2;
  } else {
    // One accumulator would wait for its own last sum.
    spread.lanes *= 2;
  }
  const Space<Spread> space = row_space(rows, target);
  if (row_refusal(rows, target, space.nearest(spread))) spread.workers = 1;
  return space.nearest(spread);
}

Schedule row_schedule(const Problem& problem) {
  const Target& target = problem.target();
  const ir::Rows rows = ir::as_rows(problem.probe());
  const Space<Spread> space = row_space(rows, target);
  Schedule schedule = single_kernel(problem, "rows",
                                    target.is_gpu() ? "the threads of a group share each reduction"
                                                    : "vectors along the axis that lies together in memory",
                                    space, default_row_spread(rows, target),
                                    [&target](const ir::Instance& instance, const Spread& chosen) {
                                      return row_kernel(ir::as_rows(instance), target, chosen);
                                    });
  // It also keeps the rows' form alive.
  schedule.refusal = [=](const Config& config) {
    return row_refusal(rows, problem.target(), space.read(config));
  };
  return schedule;
}

Schedule plain_schedule(const Problem& problem) {
  return single_kernel(problem, "plain", "one output an item, with no tiles or packing", {}, {},
                       [&target = problem.target()](const ir::Instance& instance, const Spread&) {
                         return plain_kernel(ir::as_contraction(instance), target);
                       });
}

}  // namespace tilewright::schedules
