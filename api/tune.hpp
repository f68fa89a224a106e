// Tuning, and the records that it leaves for `compile`.
//
//   tw::TuneResult result = tw::tune(graph, "opencl", {.budget_seconds = 90});
//   tw::Package package = tw::compile(graph, "opencl");  // Uses the records.
#pragma once

#include "api/tilewright.hpp"
#include "autotune/record.hpp"
#include "autotune/search.hpp"
#include "autotune/tune_result.hpp"

namespace tilewright {

struct TuneOptions {
  /// For the whole call, the compilations and checks of the whole model included.
  double budget_seconds = 300;
  /// The records go to its database. Its reporter may throw to cancel, which keeps the trials so far.
  CompileOptions compile;
  /// Ends the search early, after this many trials; 0 for no limit.
  int64_t max_trials = 0;
  Strategy strategy = Strategy::Guided;
  uint64_t seed = 0;
  /// Candidates in the making at once on each machine; 0 for one per core, up to 16 here and 4 on an agent.
  int workers = 0;
  /// A candidate that takes longer to lower, to build or to run is recorded as hanging.
  double trial_timeout_seconds = 10;
  /// Agents with like devices, which share the trials. Empty for `compile.remote`, or else this machine.
  std::vector<Remote> remotes;
  /// For the check of the whole model. Empty for seeded ones.
  TensorMap inputs;
  /// See SessionOptions.
  double max_kernel_ms = 0;
  /// Tunes one of `parts` shares of the model's kernels, so that several devices can each take one.
  int part = 0, parts = 1;
};

/// Searches for faster kernels, checks each against the reference, and records every trial.
TuneResult tune(const Graph& graph, std::string_view target = "auto", const TuneOptions& options = {});

/// The seconds in a text such as "90", "90s", "5m", "1.5h" or "1m30s".
double parse_duration(std::string_view text);

/// A database of tuning records. Each call opens it anew, so tuners may be using it meanwhile.
class Records {
 public:
  /// Unset for the user's default database.
  explicit Records(const std::optional<std::filesystem::path>& database = {});

  const std::filesystem::path& path() const { return path_; }

  /// Every trial in the order of recording, or only those that compilations use.
  std::vector<Record> list(bool best_only = false) const;
  /// The same as JSON Lines.
  std::string to_json_lines(bool best_only = false) const;

  /// Replaces the file atomically, and returns how many records it holds.
  int64_t export_file(const std::filesystem::path& file, bool best_only = false) const;

  // These take all the records of all the files or, after an InputError, none. They return how many were new.

  /// Reads JSON Lines.
  int64_t import_files(const std::vector<std::filesystem::path>& files) const;
  /// Reads other databases, or JSON Lines.
  int64_t merge(const std::vector<std::filesystem::path>& files) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tilewright
