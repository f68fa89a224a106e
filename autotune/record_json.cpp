#include "autotune/record_json.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <istream>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace tilewright {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr size_t kMaxLineBytes = size_t{1} << 20;
constexpr int64_t kMaxInt = std::numeric_limits<int>::max();
constexpr int64_t kMaxInt64 = std::numeric_limits<int64_t>::max();

const Json& field(const Json& object, const char* name, bool (Json::*has_type)() const noexcept,
                  std::string_view expected) {
  const auto found = object.find(name);
  if (found == object.end()) throw InputError("\"{}\" is missing", name);
  if (!((*found).*has_type)())
    throw InputError("\"{}\" must be {}, not a {}", name, expected, found->type_name());
  return *found;
}

std::string text_field(const Json& object, const char* name) {
  return field(object, name, &Json::is_string, "a string").get<std::string>();
}

int64_t whole_number(const Json& value, std::string_view name, int64_t lowest, int64_t highest) {
  const bool fits = value.is_number_unsigned() ? value.get<uint64_t>() <= static_cast<uint64_t>(kMaxInt64)
                                               : value.is_number_integer();
  if (!fits || value.get<int64_t>() < lowest || value.get<int64_t>() > highest) {
    throw InputError("\"{}\" must be a whole number from {} to {}, not {}", name, lowest, highest,
                     value.is_number() ? value.dump() : fmt::format("a {}", value.type_name()));
  }
  return value.get<int64_t>();
}

int64_t count_field(const Json& object, const char* name, int64_t highest = kMaxInt) {
  return whole_number(field(object, name, &Json::is_number, "a number"), name, 0, highest);
}

/// A misspelt setting would import without complaint, and then never match.
void check_setting(const Setting& setting) {
  if (setting.precision != "fp32" && setting.precision != "fp16") {
    throw InputError("\"precision\" must be fp32 or fp16, not \"{}\"", setting.precision);
  }
  const auto names = std::span(kLibraryNames).subspan<1>();
  if (std::ranges::count(names, setting.library) == 0)
    throw InputError("\"library\" must be one of {}, not \"{}\"", fmt::join(names, ", "), setting.library);
}

Json parse_object(std::string_view line) {
  Json object = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) throw InputError("expected a JSON object in UTF-8, whole on this line");
  return object;
}

void read_outcome(const Json& object, Record& record) {
  const std::string status = text_field(object, "status");
  const std::optional<TrialStatus> parsed = parse_trial_status(status);
  if (!parsed)
    throw InputError("\"status\" must be ok, wrong, failed, crashed or timed_out, not \"{}\"", status);
  record.status = *parsed;
  record.milliseconds = field(object, "ms", &Json::is_number, "a number").get<double>();
  if (!std::isfinite(record.milliseconds) || (record.status == TrialStatus::Ok && record.milliseconds <= 0)) {
    throw InputError("\"ms\" must be above 0, not {}", record.milliseconds);
  }
  record.detail = text_field(object, "detail");
  record.recorded_at = count_field(object, "recorded_at", kMaxInt64);
  record.superseded = field(object, "superseded", &Json::is_boolean, "true or false").get<bool>();
}

}  // namespace

std::string record_to_json(const Record& record) {
  const Json object = {{"format", kFormatVersion},
                       {"workload", record.workload},
                       {"description", record.description},
                       {"extents", record.extents},
                       {"library", record.setting.library},
                       {"precision", record.setting.precision},
                       {"threads", record.setting.threads},
                       {"device", record.setting.device},
                       {"driver", record.setting.driver},
                       {"schedule", record.choice.schedule},
                       {"config", record.choice.config},
                       {"schedule_version", record.schedule_version},
                       {"emitter_version", record.emitter_version},
                       {"status", to_string(record.status)},
                       {"ms", record.milliseconds},
                       {"detail", record.detail},
                       {"recorded_at", record.recorded_at},
                       {"superseded", record.superseded}};
  // A driver's build log need not be UTF-8.
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Record record_from_json(std::string_view line) {
  const Json object = parse_object(line);
  if (const int64_t format = count_field(object, "format"); format != kFormatVersion) {
    throw InputError("the record has format {}, and this version of Tilewright reads format {}", format,
                     kFormatVersion);
  }
  Record record{.workload = text_field(object, "workload"),
                .description = text_field(object, "description"),
                .setting = {.library = text_field(object, "library"),
                            .precision = text_field(object, "precision"),
                            .threads = static_cast<int>(count_field(object, "threads")),
                            .device = text_field(object, "device"),
                            .driver = text_field(object, "driver")},
                .choice = {.schedule = text_field(object, "schedule")},
                .schedule_version = static_cast<int>(count_field(object, "schedule_version")),
                .emitter_version = static_cast<int>(count_field(object, "emitter_version"))};
  for (const Json& extent : field(object, "extents", &Json::is_array, "a list")) {
    record.extents.push_back(whole_number(extent, "extents", 1, kMaxInt64));
  }
  if (record.extents.size() != kExtentCount) {
    throw InputError("\"extents\" must hold {} numbers, not {}", kExtentCount, record.extents.size());
  }
  for (const auto& [knob, value] : field(object, "config", &Json::is_object, "an object").items()) {
    record.choice.config[knob] = whole_number(value, knob, -kMaxInt, kMaxInt);
  }
  check_setting(record.setting);
  read_outcome(object, record);
  return record;
}

std::vector<Record> read_records(std::istream& lines, std::string_view name) {
  std::vector<Record> records;
  std::string buffer(kMaxLineBytes + 1, '\0');
  for (int64_t number = 1; !lines.eof(); ++number) {
    try {
      lines.getline(buffer.data(), static_cast<std::streamsize>(buffer.size()));
      if (lines.bad()) throw InputError("cannot be read");
      if (lines.fail() && !lines.eof()) throw InputError("longer than the limit of {} bytes", kMaxLineBytes);
      // The count includes the line break, which only the last line can lack.
      const std::string_view line(buffer.data(), lines.gcount() - (lines.eof() ? 0 : 1));
      if (line.find_first_not_of(" \t\r") != std::string_view::npos)
        records.push_back(record_from_json(line));
    } catch (const InputError& error) {
      throw InputError("{}, line {}: {}", name, number, error.what());
    }
  }
  return records;
}

}  // namespace tilewright
