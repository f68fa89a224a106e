// tilewright records list|export|import|merge
#include <algorithm>

#include "api/tune.hpp"
#include "autotune/record_json.hpp"
#include "autotune/record_source.hpp"
#include "cli/command.hpp"
#include "cli/describe.hpp"
#include "cli/terminal.hpp"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

struct RecordsFlags {
  std::string database, output;
  std::vector<std::string> files;
  bool all = false, best = false, json = false;

  Records records() const {
    return Records(database.empty() ? std::nullopt : std::optional<fs::path>(database));
  }

  /// For reading, where a mistyped name would otherwise look like an empty database.
  Records existing_records() const {
    Records found = records();
    if (std::error_code ignored; !fs::exists(found.path(), ignored)) {
      print_message(fmt::format("note: {} does not exist, so it holds no records", found.path().string()));
    }
    return found;
  }
};

std::string setting_text(const Setting& setting) {
  const std::string text = fmt::format("{}, {}, on {}", setting.library, setting.precision, setting.device);
  return setting.threads > 0 ? fmt::format("{}, {} threads", text, setting.threads)
                             : fmt::format("{}, driver {}", text, setting.driver);
}

void print_records(std::vector<Record> records) {
  while (!records.empty()) {
    const Setting setting = records.front().setting;
    std::vector<std::vector<std::string>> rows = {{"kernel", "us", "status", "schedule and config"}};
    for (const Record& record : records) {
      if (record.setting != setting) continue;
      const bool ran = record.status == TrialStatus::Ok;
      rows.push_back({record.description, ran ? fmt::format("{:.1f}", 1e3 * record.milliseconds) : "",
                      std::string(to_string(record.status)), to_string(record.choice)});
    }
    print_table({{setting_text(setting)}});
    print_table(rows);
    fmt::print("\n");
    std::erase_if(records, [&](const Record& record) { return record.setting == setting; });
  }
}

int list(const RecordsFlags& flags) {
  const std::vector<Record> all = flags.existing_records().list();
  const std::vector<Record> best = best_records(all);
  const std::vector<Record>& shown = flags.all ? all : best;
  const auto rejected = std::ssize(all) - std::ranges::count(all, TrialStatus::Ok, &Record::status);
  if (flags.json) {
    Json records = Json::array();
    for (const Record& record : shown) records.push_back(Json::parse(record_to_json(record)));
    print_json({{"database", flags.records().path().string()},
                {"total", all.size()},
                {"rejected", rejected},
                {"records", records}});
  } else {
    print_records(shown);
    fmt::print("{} records, {} of them rejected; {} kernels are tuned\n", all.size(), rejected, best.size());
  }
  return kSuccess;
}

int export_records(const RecordsFlags& flags) {
  const Records records = flags.existing_records();
  if (flags.output.empty() || flags.output == "-") {
    fmt::print("{}", records.to_json_lines(flags.best));
    return kSuccess;
  }
  const int64_t count = records.export_file(flags.output, flags.best);
  if (flags.json) {
    print_json({{"exported", count}});
  } else {
    fmt::print("exported {} records\n", count);
  }
  return kSuccess;
}

int add(const RecordsFlags& flags, int64_t (Records::*read)(const std::vector<fs::path>&) const) {
  std::vector<fs::path> files(flags.files.begin(), flags.files.end());
  std::ranges::replace(files, fs::path("-"), fs::path("/dev/stdin"));
  const int64_t added = (flags.records().*read)(files);
  if (flags.json) {
    print_json({{"added", added}});
  } else {
    fmt::print("added {} new records to {}\n", added, flags.records().path().string());
  }
  return kSuccess;
}

}  // namespace

void add_records(Command& program) {
  const auto flags = std::make_shared<RecordsFlags>();
  Command records = program.subcommand("records", "List tuning records, or move them between machines");
  const auto add_shared_flags = [&](Command& command) {
    command.option("--db", "FILE", flags->database, "The database (default: the user's)")
        .flag("--json", flags->json, "Print the result as JSON");
  };
  const auto subcommand = [&](const std::string& name, const std::string& help, std::function<int()> action) {
    Command command = records.subcommand(name, help);
    add_shared_flags(command);
    command.action(std::move(action));
    return command;
  };
  add_shared_flags(records);
  subcommand("list", "Show the record that each kernel uses", [flags] {
    return list(*flags);
  }).flag("--all", flags->all, "Show every trial");
  subcommand("export", "Write every trial as JSON Lines", [flags] { return export_records(*flags); })
      .option("FILE,-o,--output", "FILE", flags->output, "Where to (default: the standard output)")
      .flag("--best", flags->best, "Only the record that each kernel uses");
  subcommand("import", "Add the records of exported files",
             [flags] { return add(*flags, &Records::import_files); })
      .option("FILE", "FILE", flags->files, "JSON Lines; - for the standard input")
      .required();
  subcommand("merge", "Add the records of other databases", [flags] { return add(*flags, &Records::merge); })
      .option("FILE", "FILE", flags->files, "Databases, which stay as they are")
      .required();
  // A subcommand's action comes first, so this one runs only where none was given.
  records.action([]() -> int { throw InputError("records: expected list, export, import or merge"); });
}

}  // namespace tilewright::cli
