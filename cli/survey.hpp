// --report and --trace.
#pragma once

#include "autotune/tune_result.hpp"
#include "cli/flags.hpp"

namespace tilewright::cli {

/// Adds --report, which sets `path`.
void add_report_flag(Command& command, std::string& path);

/// Unless `path` is empty: compiles, checks and profiles the model on each of its targets, and writes the
/// page.
void write_report(const std::string& path, const Flags& flags, const TuneResult* tuning = nullptr);

/// The steps' median times laid end to end, in the trace format that Perfetto and Chrome open.
void write_trace(const std::string& path, const Package& package,
                 const std::vector<double>& step_milliseconds);

}  // namespace tilewright::cli
