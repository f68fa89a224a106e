#include "autotune/record_source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "autotune/record_json.hpp"

namespace tilewright {
namespace {

constexpr std::string_view kShippedLines =
#include "shipped_records.inc"
    ;

std::string task_identity(const Record& record) {
  const Setting& setting = record.setting;
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}", record.workload, setting.library, setting.precision,
                     setting.threads, setting.device, setting.driver, record.emitter_version);
}

std::string kernel_identity(const Record& record) {
  return fmt::format("{}\n{}\n{}", task_identity(record), record.schedule_version, to_string(record.choice));
}

/// Why the record cannot serve, or nothing if it can.
std::optional<std::string> objection(const Record& record, const Workload& workload, const Target& target,
                                     std::span<const SearchSpace> spaces) {
  const bool qualifies = std::ranges::count(spaces, record.choice.schedule, &SearchSpace::schedule) > 0;
  if (record.emitter_version != kEmitterVersion || (qualifies && !is_current(record, spaces))) {
    return fmt::format("stale (made with another version of {})",
                       record.emitter_version != kEmitterVersion ? "the emitter" : record.choice.schedule);
  }
  if (const auto violation = find_violation(workload, target, record.choice)) {
    return fmt::format("invalid here ({})", *violation);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Record> shipped_records() {
  std::istringstream lines{std::string(kShippedLines)};
  return read_records(lines, "the shipped records");
}

std::vector<Record> contenders(std::span<const Record> records) {
  std::set<std::string> faulty;
  for (const Record& record : records) {
    if (record.status != TrialStatus::Ok) faulty.insert(kernel_identity(record));
  }
  std::vector<Record> standing;
  for (const Record& record : records) {
    if (!record.superseded && !faulty.contains(kernel_identity(record))) standing.push_back(record);
  }
  std::ranges::stable_sort(standing, {}, &Record::milliseconds);
  return standing;
}

std::vector<Record> best_records(std::span<const Record> records) {
  std::set<std::string> seen;
  std::vector<Record> best;
  for (Record& record : contenders(records)) {
    if (seen.insert(task_identity(record)).second) best.push_back(std::move(record));
  }
  std::ranges::stable_sort(best, {}, &Record::recorded_at);
  return best;
}

bool is_current(const Record& record, std::span<const SearchSpace> spaces) {
  return record.emitter_version == kEmitterVersion &&
         std::ranges::any_of(spaces, [&](const SearchSpace& space) {
           return space.schedule == record.choice.schedule && space.version == record.schedule_version;
         });
}

ChoiceSource::Answer RecordSource::find(const Workload& workload, const Target& target) {
  const std::string hash = workload_hash(workload);
  const Setting setting = setting_of(target);
  const auto adopted = [&](Record record) {
    record.setting.driver = setting.driver;
    return record;
  };

  // A simulated device gets the real one's records, which is how a phone is compiled for from a desk.
  std::vector<Record> real, own, shipped;
  std::string note;
  for (const Record& record : database_.of_workload(hash)) {
    if (record.setting == setting) {
      own.push_back(record);
      // What failed on this very device outweighs what was shipped for it.
      if (record.status != TrialStatus::Ok) shipped.push_back(record);
    } else if (adopted(record).setting != setting) {
      continue;
    } else if (record.setting.driver == target.device.driver_version) {
      real.push_back(record);
    } else {
      note = fmt::format("the tuning record is stale (made with driver {})", record.setting.driver);
    }
  }
  for (const Record& record : shipped_) {
    if (record.workload == hash && adopted(record).setting == setting) shipped.push_back(adopted(record));
  }
  if (real.empty() && own.empty() && shipped.empty()) return {.note = note};

  const std::vector<SearchSpace> spaces = search_spaces(workload, target);
  std::optional<std::string> first_objection;
  for (const std::vector<Record>* records : {&real, &own, &shipped}) {
    for (const Record& record : contenders(*records)) {
      const std::optional<std::string> reason = objection(record, workload, target, spaces);
      if (!reason)
        return {record.choice, records == &shipped ? "the record was shipped with Tilewright" : ""};
      if (!first_objection) first_objection = reason;
    }
  }
  return {.note = first_objection ? "the tuning record is " + *first_objection : note};
}

}  // namespace tilewright
