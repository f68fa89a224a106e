#include "autotune/record_source.hpp"

#include <gmock/gmock.h>

#include "autotune/scratch_folder.hpp"
#include "autotune/search.hpp"
#include "autotune/small_model.hpp"
#include "relay_lite/pipeline.hpp"

namespace tilewright {
namespace {

using testing::HasSubstr;

class CompilingWithRecords : public testing::Test {
 protected:
  /// A record of a valid choice that is not the default, nor one made before.
  Record new_record(double milliseconds) {
    return task.make_record(search.propose(0).value(), TrialStatus::Ok, milliseconds);
  }

  Step compile(const std::vector<Record>& own, std::vector<Record> shipped = {}) {
    database.add(own);
    RecordSource source(database, std::move(shipped));
    return kernel_of(build_package(small_model(), {&target, 1}, &source));
  }

  void expect_default(const Step& step, const std::string& note) const {
    EXPECT_FALSE(step.tuned);
    EXPECT_EQ(step.config, task.incumbent.choice.config);
    EXPECT_THAT(step.reason, HasSubstr(note));
  }

  Task find_task() {
    RecordSource source(database, {});
    TaskFinder finder(source);
    return finder.tasks_of(build_package(small_model(), {&target, 1}, &finder)).at(0);
  }

  ScratchFolder folder;
  RecordDatabase database{folder / "r.db", RecordDatabase::Access::Write};
  Target target = imaginary_gpu();
  Task task = find_task();
  Search search{{{task.spaces, task.blank.extents,
                  [this](const Choice& choice) {
                    return choice == task.incumbent.choice ? std::nullopt
                                                           : estimator(task.workload, target)(choice);
                  }}},
                {},
                Strategy::Random,
                0};
};

TEST_F(CompilingWithRecords, UsesTheFastestOwnRecordBeforeAShippedOne) {
  const Record fastest = new_record(1);
  const Step step = compile({new_record(2), fastest, new_record(3)}, {new_record(0.5)});
  EXPECT_TRUE(step.tuned);
  EXPECT_EQ((Choice{step.schedule, step.config}), fastest.choice);
}

TEST_F(CompilingWithRecords, IgnoresOtherDevicesAndPrecisions) {
  std::vector records = {new_record(1), new_record(1)};
  records[0].setting.device += " with more units";
  records[1].setting.precision = "fp16";
  expect_default(compile(records), "");
}

TEST_F(CompilingWithRecords, NotesARecordOfAnOlderSchedule) {
  Record record = new_record(1);
  --record.schedule_version;
  expect_default(compile({record}), "stale");
}

TEST_F(CompilingWithRecords, NotesARecordOfAnotherEmitter) {
  Record record = new_record(1);
  ++record.emitter_version;
  expect_default(compile({record}), "stale");
}

TEST_F(CompilingWithRecords, NotesARecordOfAnotherDriver) {
  Record record = new_record(1);
  record.setting.driver = "0.9";
  expect_default(compile({record}), "stale (made with driver 0.9)");
}

TEST_F(CompilingWithRecords, NotesARecordThatIsInvalidHere) {
  Record record = new_record(1);
  record.choice.config.begin()->second = 1 << 20;
  expect_default(compile({record}), "invalid here");
}

TEST_F(CompilingWithRecords, AShippedRecordServesAnyDriverUntilItFailsOnThisOne) {
  Record shipped = new_record(1);
  shipped.setting.driver = "0.9";
  EXPECT_EQ(compile({}, {shipped}).config, shipped.choice.config);
  expect_default(compile({task.make_record(shipped.choice, TrialStatus::Wrong, 0)}, {shipped}), "");
}

TEST_F(CompilingWithRecords, ASimulationUsesTheRealDevicesRecordsButNotTheOtherWayRound) {
  const Record real = new_record(2);
  Record simulated = new_record(1);
  target.device.simulated = true;
  simulated.setting = setting_of(target);
  EXPECT_EQ(compile({simulated}).config, simulated.choice.config);
  target.device.simulated = false;
  expect_default(compile({}), "simulated");
  target.device.simulated = true;
  EXPECT_EQ(compile({real}).config, real.choice.config);
}

TEST(ShippedRecords, AreAllCurrentAndInTheRunning) {
  const std::vector<Record> records = shipped_records();
  EXPECT_EQ(contenders(records).size(), records.size());
  EXPECT_THAT(records, testing::Each(testing::Field(&Record::emitter_version, kEmitterVersion)));
}

}  // namespace
}  // namespace tilewright
