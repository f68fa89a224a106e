#include "targets/generator.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "schedules/schedule.hpp"
#include "targets/native/object.hpp"
#include "targets/opencl/emitter.hpp"

namespace tilewright::targets {
namespace {

ir::Plan make_plan(const Workload& workload, const Target& target, const Choice& choice) {
  const schedules::Offers offers = schedules::schedules_for(workload, target);
  const auto schedule = std::ranges::find(offers.schedules, choice.schedule, &schedules::Schedule::name);
  if (schedule == offers.schedules.end()) throw InternalError("there is no schedule {}", choice.schedule);
  return schedule->build(choice.config);
}

template <typename Function>
auto naming_the_workload(const Workload& workload, const Choice& choice, Function function) {
  const auto failure = [&](const char* cause) {
    return InternalError("the schedule {} failed on {}: {}", choice.schedule, describe(workload), cause);
  };
  try {
    return function();
  } catch (const Halide::Error& error) {
    throw failure(error.what());
  } catch (const InternalError& error) {
    throw failure(error.what());
  }
}

}  // namespace

std::string code_key(const Workload& workload, const Target& target, const Choice& choice) {
  std::string key = fmt::format("{} {} {} {}", workload_key(workload), to_string(target.library),
                                uses_half(workload.graph, target), choice.schedule);
  for (const auto& [name, value] : choice.config) key += fmt::format(" {}={}", name, value);
  return key;
}

Generated generate(const Workload& workload, const Target& target, const Choice& choice, Linker& linker) {
  return naming_the_workload(workload, choice, [&] {
    const ir::Plan plan = make_plan(workload, target, choice);
    const std::string stem = "kernel_" + hash_of(bytes_of(code_key(workload, target, choice))).substr(0, 16);
    Generated generated{plan.buffers};
    for (const ir::Kernel& kernel : plan.kernels) {
      const std::string entry = fmt::format("{}_{}", stem, generated.kernels.size());
      generated.kernels.push_back(target.uses_opencl()
                                      ? generate_opencl(plan, kernel)
                                      : generate_native(plan, kernel, target.cpu, entry, linker.add(entry)));
    }
    return generated;
  });
}

std::vector<ir::Buffer> plan_buffers(const Workload& workload, const Target& target, const Choice& choice) {
  return naming_the_workload(workload, choice, [&] { return make_plan(workload, target, choice).buffers; });
}

}  // namespace tilewright::targets
