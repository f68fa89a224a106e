// Bad candidates, run for real in the worker.
#include <gtest/gtest.h>

#include "autotune/faults.hpp"
#include "autotune/record_source.hpp"
#include "autotune/scratch_folder.hpp"
#include "autotune/small_model.hpp"
#include "autotune/tuner.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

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
  options.trials.builder = faulty_builder("kernels", folder);
  const TuneResult result =
      tune_model(small_model(), targets, pool_of(measurer, /*shares_cores=*/true), database, options);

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
