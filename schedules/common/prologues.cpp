#include "schedules/common/prologues.hpp"

#include <fmt/core.h>

#include "schedules/common/generic.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {
namespace {

/// The same with a lhs that takes one plain load, once that is set.
ir::Contraction without_prologue(ir::Contraction contraction) {
  contraction.lhs_taps = contraction.lhs_work = 0;
  contraction.lhs_is_costly = false;
  contraction.lines.reset();
  contraction.lhs_window.reset();
  contraction.lhs_rows.reset();
  return contraction;
}

/// The kernel that writes the lhs to scratch. `staged` then reads it.
ir::Kernel stage_lhs(const ir::Instance& instance, const Target& target, WindowKernel kernel,
                     ir::Contraction::Factor& staged) {
  const ir::Contraction c = ir::as_contraction(instance);
  if (!c.lhs_rows && (!c.lhs_window || kernel == nullptr)) {
    const auto [copy, factor] = c.stage_lhs(false);
    staged = factor;
    return map_kernel(copy, target);
  }
  ir::Operands& operands = *instance.operands;
  const int scratch = operands.add_scratch(
      c.half_products || (c.lhs_rows && c.half_storage) ? DType::Float16 : DType::Float32, c.rows * c.depth);
  staged = [&operands, scratch, depth = c.depth](const Expr&, const Expr& row, const Expr&, const Expr& k) {
    return operands.load(scratch, row * depth + k);
  };
  if (c.lhs_rows) {
    ir::Rows rows = *c.lhs_rows;
    rows.destination = [&](const Expr& result, const Expr& row, const Expr& position) {
      return operands.store(scratch, row * c.depth + position, result);
    };
    return row_kernel(rows, target, default_row_spread(rows, target));
  }
  ir::Window window = c.lhs_window.value().window;
  window.finish = [&, lhs = c.lhs_window->lhs](const Expr& total, const Expr& channel, const Expr& line,
                                               const Expr& x) {
    return operands.store(scratch, (line * window.width + x) * c.depth + channel,
                          lhs(total, channel, line, x));
  };
  return kernel(window, target);
}

double staging_cycles(const ir::Contraction& c, const Target& target) {
  const Machine& machine = machine_of(target);
  const Typical n(c);
  const double elements = 1.0 * n.rows * n.depth, bytes = elements * (c.half_products ? 2 : 4);
  if (machine.cache_bytes == 0) return streaming_cycles(target, 8 * elements);
  // A window's loop takes about three instructions for each product, or pair of halves.
  const double computing = elements * (3 * c.lhs_taps + c.lhs_work) *
                           (c.half_products && machine.pairs_halves ? 0.5 : 1) /
                           (machine.warp * machine.issue_width * target.device.compute_units);
  return computing + streaming_cycles(target, bytes > machine.cache_bytes ? 2 * bytes : 0);
}

ir::Contraction with_held_row(const ir::Contraction& joined, const Target& target) {
  const auto held = std::make_shared<ir::Array>();
  const int depth = joined.depth.typical(), lanes = depth % 4 == 0 ? 4 : 1;
  const auto fill = [=, &target](LoopNest& nest, int threads, const Expr& row) {
    const std::optional<ir::Rows>& rows = joined.lhs_rows;
    const ir::Rows::Totals totals =
        rows ? totals_in_group(nest, *rows, target, threads, row) : ir::Rows::Totals();
    *held = nest.allocate(Halide::Float(32), depth, te::Space::Local, "row");
    nest.in_threads([&] {
      nest.loop(LoopKind::Serial, ceil_div(depth / lanes, threads), [&](const Expr& step) {
        const Expr vector = step * threads + thread(), k = vector * lanes + lane();
        nest.when(vector < depth / lanes, [&] {
          nest.for_each({{}, lanes}, [&](const Coordinates&) {
            nest.assign(*held, k, rows ? rows->result(totals, 0, row, k) : joined.lhs(0, row, 0, k));
          });
        });
      });
    });
  };
  ir::Contraction c = without_prologue(joined);
  c.lhs = [held](const Expr&, const Expr&, const Expr&, const Expr& k) { return (*held)[k]; };
  c.lhs_is_packed = true;
  const int passes = joined.lhs_rows ? static_cast<int>(joined.lhs_rows->passes.size()) : 0;
  // Each reduction passes a value of each thread through local memory.
  const int64_t parts = joined.lhs_rows ? joined.lhs_rows->element_bytes *
                                              std::ssize(joined.lhs_rows->instance.form->reductions)
                                        : 0;
  c.held_row = {ir::round_up(4 * depth, 32) + parts * largest_group(target.device), joined.lhs_work, passes,
                fill};
  return c;
}

}  // namespace

Schedule apart_schedule(const Problem& problem, const ContractionTemplate& products, WindowKernel window) {
  const Target& target = problem.target();
  const ir::Contraction joined = ir::as_contraction(problem.probe());
  Schedule schedule = products.bind({without_prologue(joined), target});
  schedule.name = "apart." + schedule.name;
  schedule.summary = fmt::format("{} by itself, then {}",
                                 joined.lhs_taps > 0 ? "the depthwise convolution" : "the work on its input",
                                 schedule.summary);
  schedule.estimate = [copying = staging_cycles(joined, target),
                       rest = schedule.estimate](const Config& config) { return rest(config) + copying; };
  schedule.build = problem.builder([=, &target](const ir::Instance& instance, const Config& config) {
    ir::Contraction contraction = without_prologue(ir::as_contraction(instance));
    const ir::Kernel first = stage_lhs(instance, target, window, contraction.lhs);
    Kernels kernels = products.build({contraction, target}, config, *instance.operands);
    kernels.insert(kernels.begin(), first);
    return kernels;
  });
  return schedule;
}

std::optional<Schedule> held_schedule(const Problem& problem, const ContractionTemplate& products) {
  const Target& target = problem.target();
  const ir::Contraction joined = ir::as_contraction(problem.probe());
  if (!target.is_gpu() || joined.lhs_work == 0 || joined.operand != DType::Float32 || joined.batches != 1 ||
      joined.rows.typical() != 1 || joined.taps > 1 || joined.depth.is_live())
    return std::nullopt;
  const Product product{with_held_row(joined, target), target};
  if (products.requirement(product) || local_memory_refusal(target, product.c.held_row.value().bytes))
    return std::nullopt;
  Schedule schedule = products.bind(product);
  schedule.name = "held." + schedule.name;
  schedule.summary = "each group works its row out into local memory, then " + schedule.summary;
  schedule.build = problem.builder([products, &target](const ir::Instance& instance, const Config& config) {
    return products.build({with_held_row(ir::as_contraction(instance), target), target}, config,
                          *instance.operands);
  });
  return schedule;
}

}  // namespace tilewright::schedules
