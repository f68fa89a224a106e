#include "autotune/database.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "autotune/record_json.hpp"
#include "autotune/record_source.hpp"
#include "autotune/scratch_folder.hpp"
#include "core/error.hpp"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Access = RecordDatabase::Access;

Record trial(int64_t tile, double milliseconds, TrialStatus status = TrialStatus::Ok) {
  return {.workload = "w",
          .description = "Conv \"stem\"'; DROP TABLE records; --",
          .extents = std::vector<int64_t>(kExtentCount, 4),
          .setting = {"opencl", "fp32", 0, "Mali-G52", "2.1"},
          .choice = {"tiled", {{"tile", tile}}},
          .schedule_version = 1,
          .emitter_version = 1,
          .status = status,
          .milliseconds = milliseconds,
          .recorded_at = tile};
}

Record superseded(Record record) {
  record.superseded = true;
  return record;
}

std::string contents(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

TEST(RecordDatabase, KeepsEveryTrialOnce) {
  const ScratchFolder folder;
  const std::vector records = {trial(1, 0.1 + 0.2), trial(2, 0, TrialStatus::Crashed)};
  EXPECT_EQ(RecordDatabase(folder / "new/r.db", Access::Write).add(records), 2);
  EXPECT_EQ(RecordDatabase(folder / "new/r.db", Access::Write).add(records), 0);

  const RecordDatabase database(folder / "new/r.db", Access::Read);
  EXPECT_EQ(database.all(), records);
  EXPECT_EQ(database.of_workload("w"), records);
  EXPECT_TRUE(database.of_workload("other").empty());
  Setting half = records[0].setting;
  EXPECT_EQ(database.of_setting(half), records);
  half.precision = "fp16";
  EXPECT_TRUE(database.of_setting(half).empty());
}

TEST(RecordDatabase, ASupersededTrialStaysSoInWhicheverOrderCopiesArrive) {
  const ScratchFolder folder;
  RecordDatabase database(folder / "r.db", Access::Write);
  database.add(std::vector{trial(1, 1), superseded(trial(2, 1))});
  database.add(std::vector{superseded(trial(1, 1)), trial(2, 1)});
  EXPECT_THAT(database.all(), ElementsAre(superseded(trial(1, 1)), superseded(trial(2, 1))));
}

TEST(RecordDatabase, ReadingAMissingFileCreatesNothing) {
  const ScratchFolder folder;
  EXPECT_TRUE(RecordDatabase(folder / "r.db", Access::Read).all().empty());
  EXPECT_FALSE(std::filesystem::exists(folder / "r.db"));
}

TEST(RecordDatabase, SeveralWritersCreateAndShareOneFile) {
  const ScratchFolder folder;
  {
    std::vector<std::jthread> writers;
    writers.reserve(4);
    for (int writer = 0; writer < 4; ++writer) {
      writers.emplace_back([&, writer] {
        RecordDatabase database(folder / "r.db", Access::Write);
        for (int index = 0; index < 25; ++index) database.add(std::vector{trial(writer * 25 + index, 1)});
      });
    }
  }
  EXPECT_EQ(RecordDatabase(folder / "r.db", Access::Read).all().size(), 100);
}

TEST(RecordDatabase, AReadOnlyFileIsReadButNotWritten) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder / "50% #1?.db";
  RecordDatabase(path, Access::Write).add(std::vector{trial(1, 1)});
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  const std::string before = contents(path);
  EXPECT_THAT([&] { RecordDatabase(path, Access::Write); },
              ThrowsMessage<InputError>(HasSubstr("read-only")));
  EXPECT_THAT(RecordDatabase(path, Access::Read).all(), ElementsAre(trial(1, 1)));
  EXPECT_EQ(contents(path), before);
}

TEST(RecordDatabase, DamagedForeignAndNewerFilesAreRefusedAndLeftAlone) {
  const ScratchFolder folder;
  RecordDatabase(folder / "good.db", Access::Write).add(std::vector{trial(1, 1)});
  const std::string good = contents(folder / "good.db");
  const auto patched = [&](size_t offset, const std::string& bytes) {
    return std::string(good).replace(offset, bytes.size(), bytes);
  };
  // SQLite's header has the user version in bytes 60 to 63, and the application's id in 68 to 71.
  const std::vector<std::pair<std::string, std::string>> cases = {
      {std::string(4096, 'x'), "corrupt"},
      {good.substr(0, good.size() - 4096), "corrupt"},
      {patched(4096, std::string(64, '\xff')), "corrupt"},
      {patched(63, "\x02"), "schema version 2"},
      {patched(68, "GPKG"), "not one of tuning records"}};
  for (const auto& [bytes, message] : cases) {
    std::ofstream(folder / "bad.db", std::ios::binary) << bytes;
    for (const Access access : {Access::Read, Access::Write}) {
      EXPECT_THAT([&] { RecordDatabase(folder / "bad.db", access); },
                  ThrowsMessage<InputError>(HasSubstr(message)));
      EXPECT_TRUE(contents(folder / "bad.db") == bytes) << message;
    }
  }
}

std::vector<Record> read_text(const std::string& text) {
  std::istringstream lines(text);
  return read_records(lines, "in.jsonl");
}

TEST(RecordJson, ReadsFilesAsEditorsSaveThem) {
  const std::string first = record_to_json(trial(1, 0.5)),
                    second = record_to_json(superseded(trial(2, 1e-3)));
  for (const std::string& text : {first + "\n" + second + "\n", first + "\n" + second,
                                  "\xEF\xBB\xBF" + first + "\r\n\r\n  " + second + " \r\n\n"}) {
    EXPECT_THAT(read_text(text), ElementsAre(trial(1, 0.5), superseded(trial(2, 1e-3))));
  }
}

TEST(RecordJson, NamesTheBadLineAndItsField) {
  const std::string good = record_to_json(trial(1, 0.5));
  const auto with = [&](const std::string& old_text, const std::string& new_text) {
    return std::string(good).replace(good.find(old_text), old_text.size(), new_text);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {good.substr(0, 40), "expected a JSON object"},
      {"[1]", "expected a JSON object"},
      {with("\"ms\"", "\"time\""), "\"ms\" is missing"},
      {with("0.5", "\"0.5\""), "\"ms\" must be a number"},
      {with("0.5", "-1"), "\"ms\" must be above 0"},
      {with("\"tile\":1", "\"tile\":1.5"), "\"tile\" must be a whole number"},
      {with("\"tile\":1", "\"tile\":18446744073709551615"), "\"tile\" must be a whole number"},
      {with("[4,", "[0,"), "\"extents\" must be a whole number"},
      {with("[4,", "["), "\"extents\" must hold 13"},
      {with("opencl", "OpenCL"), "\"library\" must be one of cpu, opencl"},
      {with("fp32", "FP32"), "\"precision\" must be"},
      {with("\"ok\"", "\"fine\""), "\"status\" must be"},
      {with("\"format\":1", "\"format\":2"), "the record has format 2"},
      {std::string(2 << 20, ' '), "longer than the limit"}};
  for (const auto& [line, message] : cases) {
    EXPECT_THAT([&] { read_text(good + "\n\n" + line + "\n" + good); },
                ThrowsMessage<InputError>(HasSubstr("in.jsonl, line 3: " + message)));
  }
}

TEST(BestRecords, PassOverSupersededTimesAndKernelsThatEverFailed) {
  const std::vector records = {superseded(trial(1, 0.1)), trial(2, 0.2), trial(2, 0, TrialStatus::Wrong),
                               trial(3, 0.9), trial(4, 0.5)};
  EXPECT_THAT(best_records(records), ElementsAre(trial(4, 0.5)));
}

}  // namespace
}  // namespace tilewright
