// The report as HTML: one file, with no script and nothing to fetch.
#pragma once

#include <span>

#include "accuracy/checker.hpp"
#include "autotune/tune_result.hpp"

namespace tilewright::cli {

/// All that was measured of a model on one target.
struct TargetSurvey {
  Package package;
  /// Nothing for a compiled package, which has no graph to check against.
  std::optional<CheckReport> check;
  BenchResult bench;
  std::string processor;
  /// In GFLOP/s; 0 where it was not measured.
  double processor_peak = 0, opencl_peak = 0;
};

/// `tuning` may be null.
std::string report_page(std::string_view model, std::span<const TargetSurvey> surveys,
                        const TuneResult* tuning);

}  // namespace tilewright::cli
