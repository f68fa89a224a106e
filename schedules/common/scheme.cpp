#include "schedules/common/scheme.hpp"

#include <fmt/core.h>

#include <limits>

#include "ir/winograd.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/common/items.hpp"

namespace tilewright::schedules {
namespace {

/// All but `build`.
Schedule from_scheme(const Problem& problem, const Scheme& scheme, const ir::Contraction& contraction) {
  const Target& target = problem.target();
  return {
      .name = scheme.name,
      .library = scheme.library,
      .summary = scheme.summary,
      .knobs = scheme.knobs(contraction, target),
      .default_config = [=, &target] { return scheme.default_config(contraction, target); },
      .refusal = [=, &target](const Config& config) { return scheme.refusal(contraction, target, config); },
      .estimate = [=,
                   &target](const Config& config) { return scheme.estimate(contraction, target, config); }};
}

}  // namespace

double launch_cycles(const Target& target) { return target.uses_opencl() ? 5000 : 2000; }

double streaming_cycles(const Target& target, double bytes) {
  const double bytes_a_cycle =
      target.uses_opencl() ? 12.0 * target.device.compute_units : 10.0 * target.cpu.threads;
  return launch_cycles(target) + bytes / bytes_a_cycle;
}

Config cheapest(const std::vector<Knob>& grid, const ir::Contraction& contraction, const Target& target,
                Scheme::Function<Refusal, const Config&> refusal,
                Scheme::Function<double, const Config&> estimate) {
  return cheapest(grid, std::bind_front(refusal, std::cref(contraction), std::cref(target)),
                  std::bind_front(estimate, std::cref(contraction), std::cref(target)));
}

Kernels after_packing(const ir::PackedRhs& rhs, const Target& target, ir::Kernel kernel) {
  if (!rhs.packer) return {std::move(kernel)};
  return {map_kernel(*rhs.packer, target), std::move(kernel)};
}

Schedule direct_schedule(const Problem& problem, const Scheme& scheme) {
  Schedule schedule = from_scheme(problem, scheme, ir::as_contraction(problem.probe()));
  schedule.build =
      problem.builder([scheme, &target = problem.target()](ir::Operands& operands, const Config& config) {
        return scheme.build(ir::as_contraction(operands), target, config, operands);
      });
  return schedule;
}

Schedule apart_schedule(const Problem& problem, const Scheme& scheme) {
  const Target& target = problem.target();
  const auto without_taps = [](ir::Operands& operands) {
    ir::Contraction contraction = ir::as_contraction(operands);
    contraction.lhs_taps = 0;
    contraction.lhs_is_costly = false;
    return contraction;
  };
  const ir::Contraction sizes = without_taps(problem.probe());
  Schedule schedule = from_scheme(problem, scheme, sizes);
  schedule.name = fmt::format("apart.{}", scheme.name);
  schedule.summary = fmt::format("the depthwise convolution by itself, then {}", scheme.summary);
  schedule.estimate = [=, &target, product_cycles = schedule.estimate](const Config& config) {
    return product_cycles(config) + streaming_cycles(target, 8.0 * sizes.rows * sizes.depth);
  };
  schedule.build = problem.builder([=, &target](ir::Operands& operands, const Config& config) {
    ir::Contraction contraction = without_taps(operands);
    const auto [depthwise, staged] = contraction.stage_lhs(false);
    contraction.lhs = staged;
    Kernels kernels = scheme.build(contraction, target, config, operands);
    kernels.insert(kernels.begin(), map_kernel(depthwise, target));
    return kernels;
  });
  return schedule;
}

Schedule winograd_schedule(const Problem& problem, const Scheme& scheme, int tile) {
  const Target& target = problem.target();
  const ir::Contraction product = ir::as_winograd(problem.probe(), tile).product;
  Schedule schedule = from_scheme(problem, scheme, product);
  schedule.name = fmt::format("winograd{}.{}", tile, scheme.name);
  schedule.summary = fmt::format("Winograd F({},3), then {}", tile, scheme.summary);

  const int channels = std::min(product.depth, product.columns);
  const std::vector<Knob> transform_knobs = spread_knobs("transform_", target, 4, channels);
  schedule.knobs.insert(schedule.knobs.end(), transform_knobs.begin(), transform_knobs.end());
  schedule.default_config = [=, &target, product_config = schedule.default_config] {
    const Spread spread = default_spread(target, 4, int64_t{product.rows} * channels / 4);
    Config config = product_config();
    config["transform_lanes"] = at_most(transform_knobs[0], spread.lanes);
    config["transform_grain"] =
        at_most(transform_knobs[1], target.uses_opencl() ? spread.grain / 2 : spread.grain);
    return config;
  };
  const bool planar = !target.uses_opencl() && !ir::as_contraction(problem.probe()).lhs_is_packed;
  schedule.estimate = [=, &target, product_cycles = schedule.estimate](const Config& config) {
    if (scheme.winograd_pays != nullptr) {
      return scheme.winograd_pays(product, target, tile) ? 0 : std::numeric_limits<double>::max();
    }
    // Each transform moves the transformed tiles and the untransformed ones.
    const double bytes = 4.0 * product.rows * (product.batches + tile * tile);
    // A core gathers channels that lie apart one by one.
    const double gathering =
        planar ? 3.0 * product.rows * product.batches * product.depth / target.cpu.threads : 0;
    return product_cycles(config) + gathering + streaming_cycles(target, bytes * product.depth) +
           streaming_cycles(target, bytes * product.columns);
  };
  schedule.build = problem.builder([=, &target](ir::Operands& operands, const Config& config) {
    const ir::Winograd winograd = ir::as_winograd(operands, tile);
    const Spread spread{knob(config, "transform_lanes"), knob(config, "transform_grain")};
    Kernels kernels = scheme.build(winograd.product, target, config, operands);
    kernels.insert(kernels.begin(), transform_kernel(winograd.input, target, spread));
    kernels.push_back(transform_kernel(winograd.output, target, spread));
    return kernels;
  });
  return schedule;
}

}  // namespace tilewright::schedules
