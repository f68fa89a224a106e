#include "api/tune.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <sstream>

#include "api/compiler.hpp"
#include "api/quantize.hpp"
#include "autotune/record_json.hpp"
#include "autotune/record_source.hpp"
#include "autotune/tuner.hpp"
#include "core/files.hpp"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

void validate(const TuneOptions& options) {
  for (const double seconds : {options.budget_seconds, options.trial_timeout_seconds}) {
    if (!std::isfinite(seconds) || seconds <= 0)
      throw InputError("expected a time above 0 s, got {}", seconds);
  }
  if (options.max_trials < 0) throw InputError("expected a number of trials, got {}", options.max_trials);
  if (options.compile.opt_level < 2) {
    throw InputError("tuning records are used from -O2 on, so -O{} cannot be tuned",
                     options.compile.opt_level);
  }
  if (options.part < 0 || options.part >= options.parts)
    throw InputError("expected a part from 0 to {}, got {}", options.parts - 1, options.part);
}

std::optional<double> seconds_in(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 10> kUnits = {{{"ms", 1e-3},
                                                                           {"s", 1},
                                                                           {"sec", 1},
                                                                           {"second", 1},
                                                                           {"m", 60},
                                                                           {"min", 60},
                                                                           {"minute", 60},
                                                                           {"h", 3600},
                                                                           {"hr", 3600},
                                                                           {"hour", 3600}}};
  if (unit.size() > 2 && unit.ends_with('s')) unit.remove_suffix(1);
  for (const auto& [name, seconds] : kUnits) {
    if (name == unit) return seconds;
  }
  return std::nullopt;
}

bool is_sqlite(const fs::path& file) {
  constexpr std::string_view kSignature = "SQLite format 3";
  // Looking into a pipe would take its first bytes away.
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return false;
  std::string start(kSignature.size(), '\0');
  open_file(file).read(start.data(), std::ssize(start));
  return start == kSignature;
}

int64_t add_files(const fs::path& database, const std::vector<fs::path>& files, bool takes_databases) {
  std::vector<Record> records;
  for (const fs::path& file : files) {
    if (!is_sqlite(file)) {
      std::ifstream lines = open_file(file);
      std::ranges::move(read_records(lines, file.string()), std::back_inserter(records));
    } else if (takes_databases) {
      std::ranges::move(RecordDatabase(file, RecordDatabase::Access::Read).all(),
                        std::back_inserter(records));
    } else {
      throw InputError("{} is a database, which `merge` takes; expected JSON Lines", file.string());
    }
  }
  return RecordDatabase(database, RecordDatabase::Access::Write).add(records);
}

}  // namespace

TuneResult tune(const Graph& graph, std::string_view target, const TuneOptions& options) {
  const Stopwatch clock;
  validate(options);
  CompileOptions compile_options = options.compile;
  std::vector<Remote> remotes = options.remotes;
  if (remotes.empty() && compile_options.remote) remotes = {*compile_options.remote};
  if (!remotes.empty()) compile_options.remote = remotes.front();
  if (compile_options.samples.empty() && !options.inputs.empty()) compile_options.samples = {options.inputs};

  // The Measurer's notes come from the workers' threads, and the tuner's from this one.
  std::mutex reporting;
  const Reporter reporter{[&](std::string_view activity, int64_t done, int64_t total) {
                            const std::scoped_lock lock(reporting);
                            options.compile.reporter.progress(activity, done, total);
                          },
                          [&](std::string_view message) {
                            const std::scoped_lock lock(reporting);
                            options.compile.reporter.note(message);
                          }};

  Compiler compiler(target, compile_options, Purpose::Check);
  const Graph model = quantize_for(graph, compile_options).graph;
  if (compile_options.precision == PrecisionChoice::Auto) {
    // Each layer is tuned in the precision that a compilation would give it.
    compiler.generate_for(model, [](const Package&) {});
    compiler.runner().channel().reset();
  }
  RecordDatabase database(Records(compile_options.database).path(), RecordDatabase::Access::Write);
  SessionOptions session = compiler.session_options();
  session.max_kernel_ms = options.max_kernel_ms;
  session.reporter = {};
  Measurer measurer({remotes, options.workers, session, reporter});

  const bool shares_cores =
      remotes.empty() && std::ranges::any_of(compiler.targets(), [](const Target& each) {
        return each.library == Library::Cpu || (each.is_gpu() && each.device.kind == DeviceKind::Cpu);
      });

  const auto run = [&] {
    return tune_model(
        model, compiler.targets(), pool_of(measurer, shares_cores), database,
        {.budget_seconds = options.budget_seconds - clock.milliseconds() / 1e3,
         .trials = {options.strategy, options.seed, options.max_trials, options.trial_timeout_seconds},
         .shipped = compile_options.use_shipped_records ? shipped_records() : std::vector<Record>(),
         .inputs = options.inputs,
         .reporter = reporter,
         .part = options.part,
         .parts = options.parts,
         .check = [&](Checker& checker, const Package& package) {
           SessionOptions reporting_session = session;
           reporting_session.reporter = reporter;
           return checker.check(package, compiler.precision(), compiler.runner(), reporting_session);
         }});
  };
  try {
    return run();
  } catch (const ModelRefused&) {
    // As `compile` does, learn what the driver really takes, or else say what is wrong.
    compiler.generate_for(model, [&](const Package& package) { compiler.runner().load(package, session); });
    compiler.runner().channel().reset();
    return run();
  }
}

double parse_duration(std::string_view text) {
  const auto refusal = [&] {
    return InputError("expected a time such as 90s, 5m or 1h30m, got \"{}\"", text);
  };
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  std::string_view rest = lowered;
  const auto take = [&](std::string_view letters) {
    const std::string_view taken = rest.substr(0, rest.find_first_not_of(letters));
    rest.remove_prefix(taken.size());
    return taken;
  };
  double total = 0;
  for (take(" "); !rest.empty(); take(" ")) {
    const std::string_view digits = take("0123456789.");
    take(" ");
    const std::string_view unit = take("abcdefghijklmnopqrstuvwxyz");
    // Only a number on its own may go without a unit: "1h30" does not mean 30 seconds.
    const std::optional<double> seconds = unit.empty() && total == 0 && rest.empty() ? 1 : seconds_in(unit);
    double count = 0;
    const auto [end, status] = std::from_chars(digits.begin(), digits.end(), count);
    if (!seconds || status != std::errc() || end != digits.end()) throw refusal();
    total += count * *seconds;
  }
  if (total <= 0) throw refusal();
  return total;
}

Records::Records(const std::optional<fs::path>& database)
    : path_(database ? *database : default_database_path()) {}

std::vector<Record> Records::list(bool best_only) const {
  const std::vector<Record> records = RecordDatabase(path_, RecordDatabase::Access::Read).all();
  return best_only ? best_records(records) : records;
}

std::string Records::to_json_lines(bool best_only) const {
  std::string lines;
  for (const Record& record : list(best_only)) lines += record_to_json(record) + "\n";
  return lines;
}

int64_t Records::export_file(const fs::path& file, bool best_only) const {
  if (is_sqlite(file)) throw InputError("{} is a database; export to another file", file.string());
  const std::string lines = to_json_lines(best_only);
  write_file(file, lines);
  return std::ranges::count(lines, '\n');
}

int64_t Records::import_files(const std::vector<fs::path>& files) const {
  return add_files(path_, files, false);
}

int64_t Records::merge(const std::vector<fs::path>& files) const { return add_files(path_, files, true); }

}  // namespace tilewright
