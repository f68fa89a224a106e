#include "api/operators.hpp"

#include <algorithm>

#include "api/compiler.hpp"
#include "core/error.hpp"
#include "relay_lite/pipeline.hpp"
#include "schedules/queries.hpp"

namespace tilewright {
namespace {

const Step& kernel_step(const Package& package, const te::Operator& op) {
  const auto step = std::ranges::find_if(package.steps, [](const Step& any) { return any.computes(); });
  if (step == package.steps.end() || step->kind != StepKind::Kernel) {
    throw InputError("operator \"{}\" has no kernel: {}", op.name(),
                     step == package.steps.end() ? "it is a constant" : step->reason);
  }
  return *step;
}

}  // namespace

std::string loops_of(const te::Operator& op, std::string_view target, const CompileOptions& options) {
  Compiler compiler(target, options, Purpose::Compile);
  const Package package = compiler.generate(op.graph());
  const Step& step = kernel_step(package, op);
  const Workload workload = workload_of(step);
  const Choice choice{step.schedule, step.config};
  for (const Target& candidate : compiler.targets()) {
    if (!find_violation(workload, candidate, choice))
      return schedules::list_loops(workload, candidate, choice);
  }
  throw InternalError("no target has the schedule {}", step.schedule);
}

std::string source_of(const te::Operator& op, std::string_view target, const CompileOptions& options) {
  const Package package = Compiler(target, options, Purpose::Compile).generate(op.graph());
  std::string text;
  for (const Launch& launch : kernel_step(package, op).launches)
    text += (text.empty() ? "" : "\n") + package.programs[launch.program].source;
  return text;
}

}  // namespace tilewright
