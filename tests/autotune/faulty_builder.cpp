// Stands in for `tilewright` as the tuner's builder, and plants faults.
#include <unistd.h>

#include <csignal>

#include "autotune/build_process.hpp"
#include "autotune/faults.hpp"

namespace tilewright {
namespace {

void plant(const Fault& fault, Package& package) {
  Step& step = package.steps.at(0);
  step.launches.erase(step.launches.begin(), step.launches.end() - 1);
  const Launch& launch = step.launches.back();
  std::string parameters, output;
  for (size_t index = 0; index < launch.arguments.size(); ++index) {
    parameters += fmt::format("{}__global void* p{}", index == 0 ? "" : ", ", index);
    if (launch.arguments[index] == step.outputs.at(0).buffer) output = fmt::format("p{}", index);
  }
  Program& program = package.programs.at(launch.program);
  program.source = fmt::format("__kernel void {}({}) {{ {} }}", program.entry, parameters,
                               fmt::format(fmt::runtime(fault.body), output));
}

/// 0, 1, 2 and so on, across restarts.
size_t count_build() {
  const std::filesystem::path folder = std::getenv("FAULTS_FOLDER");
  size_t number = 0;
  while (!std::filesystem::create_directory(folder / std::to_string(number))) ++number;
  return number;
}

Package build(const Workload& workload, const Target& target, const Choice& choice) {
  const size_t number = count_build();
  const bool in_lowering = std::getenv("FAULTS") == std::string("lowering");
  if (in_lowering && number == 1) throw InternalError("no such loop");
  if (in_lowering && number == 2) std::raise(SIGKILL);
  if (in_lowering && number == 3) pause();
  Package package = build_workload(workload, target, choice);
  if (!in_lowering && number >= 1 && number <= kFaults.size()) plant(kFaults[number - 1], package);
  return package;
}

}  // namespace
}  // namespace tilewright

int main() { tilewright::serve_builds(tilewright::build); }
