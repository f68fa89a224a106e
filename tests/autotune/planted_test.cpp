// Bad candidates, run for real in the worker.
#include <gtest/gtest.h>

#include "autotune/record_source.hpp"
#include "autotune/scratch_folder.hpp"
#include "autotune/small_model.hpp"
#include "autotune/tuner.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

struct Fault {
  /// Takes the place of the kernel's body. {} stands for the output's parameter.
  std::string body;
  TrialStatus status;
};

const std::vector<Fault> kFaults = {
    {"((__global float*){})[get_global_id(0) % 1536] = 1.0f;", TrialStatus::Wrong},
    {"", TrialStatus::Wrong},
    {"((volatile __global float*){})[(long)1 << 44] = 1.0f;", TrialStatus::Crashed},
    {"for (;;) *(volatile __global float*){} = 1.0f;", TrialStatus::TimedOut},
    {"this is not OpenCL C", TrialStatus::Failed},
};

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

TEST(PlantedCandidates, NoneWinsAndTuningGoesOn) {
  const std::vector<DeviceProfile> devices = list_devices();
  const auto processor = std::ranges::find(devices, DeviceKind::Cpu, &DeviceProfile::kind);
  if (processor == devices.end())
    GTEST_SKIP() << "needs an OpenCL driver for the CPU, as a GPU might not recover";
  const std::string device = std::to_string(processor - devices.begin());
  const std::vector<Target> targets = resolve_targets("opencl", {.device = device});

  const ScratchFolder folder;
  RecordDatabase database(folder / "r.db", RecordDatabase::Access::Write);
  Measurer measurer({.workers = 1, .session = {.device = device}});
  TunerOptions options{.trials = {.max_trials = std::ssize(kFaults) + 2, .timeout_seconds = 6}};
  options.generate = [&](const Workload& workload, const Target& target, const Choice& choice) {
    Package package = build_workload(workload, target, choice);
    const size_t number = folder.count_call();
    if (number >= 1 && number <= kFaults.size()) plant(kFaults[number - 1], package);
    return package;
  };
  const TuneResult result =
      tune_model(small_model(), targets, rig_of(measurer, /*shares_cores=*/true), database, options);

  EXPECT_EQ(result.trials, kFaults.size() + 2);
  EXPECT_EQ(result.rejected, kFaults.size());
  EXPECT_NE(result.verdict, TuneVerdict::Wrong);
  RecordSource source(database, {});
  const Choice chosen = choice_of(build_package(small_model(), targets, &source));
  const std::vector<Record> records = database.all();
  for (size_t fault = 0; fault < kFaults.size(); ++fault) {
    const Record& record = records.at(fault + 1);
    EXPECT_EQ(to_string(record.status), to_string(kFaults[fault].status)) << record.detail;
    EXPECT_NE(record.choice, chosen);
  }
  EXPECT_EQ(records.at(kFaults.size() + 1).status, TrialStatus::Ok);
}

}  // namespace
}  // namespace tilewright
