#include "schedules/common/contractions.hpp"

#include <fmt/core.h>

#include "ir/intrinsics.hpp"
#include "runtime/dot_units.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {
namespace {

/// The registers that the addresses of a Winograd transform take.
constexpr int kTransformAddresses = 16;

}  // namespace

Kernels after_packing(const ir::PackedRhs& rhs, const Target& target, ir::Kernel kernel) {
  if (!rhs.packer) return {std::move(kernel)};
  return {map_kernel(*rhs.packer, target), std::move(kernel)};
}

Schedule direct_schedule(const Problem& problem, const ContractionTemplate& products) {
  const Target& target = problem.target();
  Schedule schedule = products.bind({ir::as_contraction(problem.probe()), target});
  schedule.build = problem.builder([products, &target](const ir::Instance& instance, const Config& config) {
    return products.build({ir::as_contraction(instance), target}, config, *instance.operands);
  });
  return schedule;
}

ir::ByteStep byte_step_of(const Target& target) {
  using Lhs = ir::ByteStep::Lhs;
  if (target.is_gpu()) {
    const DotUnit& unit = dot_unit_of(target.device);
    // Mali has an instruction only for equal signs, and Adreno only for an unsigned lhs.
    const bool has_choice = unit.name == kKhronosDot.name;
    return {std::string(unit.name),
            !unit.takes_unsigned || (has_choice && target.library == Library::Mali) ? Lhs::Signed
            : has_choice && target.library == Library::Adreno                       ? Lhs::Unsigned
                                                                                    : Lhs::Either,
            false, unit.name == kPlainDot.name};
  }
  return {ir::kNativeDot,
          target.cpu.platform.starts_with("arm") ? Lhs::Signed
          : target.cpu.has_vnni()                ? Lhs::Unsigned
                                                 : Lhs::Pairs,
          true};
}

Schedule byte_schedule(const Problem& problem, const ContractionTemplate& products) {
  const Target& target = problem.target();
  const ir::ByteStep step = byte_step_of(target);
  Schedule schedule = products.bind({ir::in_bytes(problem.probe(), step).product, target});
  schedule.name = "bytes." + schedule.name;
  const std::string unit = target.is_gpu()                        ? step.unit
                           : step.lhs == ir::ByteStep::Lhs::Pairs ? "pmaddwd"
                           : target.cpu.has_vnni()                ? "VNNI"
                           : target.cpu.has("arm_dot_prod")       ? "sdot"
                                                                  : "smull";
  schedule.summary = fmt::format("8-bit products by {}, in {}", unit, schedule.summary);
  schedule.build = problem.builder([=, &target](const ir::Instance& instance, const Config& config) {
    const ir::ByteProduct bytes = ir::in_bytes(instance, step);
    Kernels kernels;
    const auto append = [&](const Kernels& more) { kernels.insert(kernels.end(), more.begin(), more.end()); };
    if (bytes.copy) kernels.push_back(map_kernel(*bytes.copy, target));
    if (bytes.row_sums) {
      const Product sums{*bytes.row_sums, target};
      append(target.is_gpu()
                 ? Kernels{plain_kernel(sums.c, target)}
                 : products.build(sums, products.bind(sums).default_config(), *instance.operands));
    }
    append(products.build({bytes.product, target}, config, *instance.operands));
    return kernels;
  });
  return schedule;
}

Schedule winograd_schedule(const Problem& problem, const ContractionTemplate& products, int tile) {
  const Target& target = problem.target();
  const ir::Winograd sizes = ir::as_winograd(problem.probe(), tile);
  const ir::Contraction& c = sizes.product;
  const Typical n(c);
  Schedule schedule = products.bind({c, target});
  schedule.name = fmt::format("winograd{}.{}", tile, schedule.name);
  schedule.summary = fmt::format("Winograd F({},3), then {}", tile, schedule.summary);

  const int channels = std::min(n.depth, n.columns);
  const Space<Spread> transforms = spread_space("transform_", target, 4, channels);
  transforms.append_to(schedule.knobs);
  Spread spread = default_spread(target, 4, int64_t{n.rows} * channels / 4);
  if (target.is_gpu()) spread.grain /= 2;
  // A thread holds a whole tile and one more line of it, and some addresses.
  while (target.is_gpu() && spread.lanes > 1 &&
         spread.lanes * (tile + 2) * (tile + 3) + kTransformAddresses > machine_of(target).thread_registers)
    spread.lanes /= 2;
  schedule.default_config = [=, rest = schedule.default_config] {
    Config config = rest();
    config.merge(transforms.write(transforms.nearest(spread)));
    return config;
  };
  // Each transform moves the transformed tiles and the untransformed ones. A core gathers channels that lie
  // apart one by one.
  const double bytes = 4.0 * n.rows * (n.batches + tile * tile);
  const double gathering = !target.is_gpu() && sizes.input.reads_planes
                               ? 3.0 * n.rows * n.batches * n.depth / target.cpu.threads
                               : 0;
  const double moving =
      gathering + streaming_cycles(target, bytes * n.depth) + streaming_cycles(target, bytes * n.columns);
  schedule.estimate = [moving, pays = products.winograd_pays({c, target}, tile),
                       rest = schedule.estimate](const Config& config) {
    return !pays ? rest(config) + moving : *pays ? 0 : std::numeric_limits<double>::max();
  };
  schedule.build = problem.builder([=, &target](const ir::Instance& instance, const Config& config) {
    const ir::Winograd winograd = ir::as_winograd(instance, tile);
    Kernels kernels = products.build({winograd.product, target}, config, *instance.operands);
    kernels.insert(kernels.begin(), transform_kernel(winograd.input, target, transforms.read(config)));
    kernels.push_back(transform_kernel(winograd.output, target, transforms.read(config)));
    return kernels;
  });
  return schedule;
}

}  // namespace tilewright::schedules
