// Compares a package with the reference, as a whole and kernel by kernel.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "accuracy/check_report.hpp"
#include "accuracy/generation.hpp"
#include "accuracy/run_series.hpp"
#include "rpc/runner.hpp"

namespace tilewright {

/// Runs the reference once, for any number of packages of one graph.
class Checker {
 public:
  /// `expected` may hold any of the outputs, as another runtime computed them. Inputs or expected values that
  /// do not fit the graph are an InputError.
  Checker(const Graph& graph, TensorMap inputs, TensorMap expected = {}, const std::string& entry = {});
  /// On seeded inputs. It is an InputError, which asks for real ones, if an output has nothing finite on
  /// them.
  static Checker seeded(const Graph& graph, uint64_t seed = 0, TensorMap expected = {});

  /// Adds runs on seeded inputs: of every entry point, at those places in the ranges, with several steps of
  /// any state. It also has every variant of a kernel tried, though no run needs it.
  void widen(uint64_t seed, std::initializer_list<Reach> reaches = {Reach::Least, Reach::Small,
                                                                    Reach::Middling, Reach::Most});

  /// Adds a generation of that many runs, as Generation::runs says.
  void follow(int64_t runs, uint64_t seed);

  /// Runs each kernel alone, then the whole package poisoned and guarded, then twice as users would run it.
  /// The package must have its kernels' graphs, as it does when just compiled.
  CheckReport check(const Package& package, Precision precision, Runner& runner, SessionOptions options = {});

  // These are of the first run.
  const Graph& graph() const { return *entries_of(graph_)[first().entry]; }
  const TensorMap& inputs() const { return first().given; }
  /// The reference's outputs.
  const TensorMap& reference() const { return first().all.outputs; }
  /// One per output of the graph.
  const std::vector<OutputRule>& rules_for(Precision precision) {
    return series_[0].rules_for(graph_, 0, precision);
  }

 private:
  /// One run's outputs and states, by the names of the graph's outputs, along each path that the checker
  /// takes.
  struct Paths {
    TensorMap shadow, guarded, first_run, second_run;
  };

  Checker(Graph graph, RunSeries first, TensorMap expected);
  const CheckedRun& first() const { return series_[0].runs[0]; }

  /// Makes every run, and keeps the results in that member of each one's paths.
  void run_all(Runner& runner, std::vector<Paths>& paths, TensorMap Paths::* path,
               std::string& occasion) const;
  void judge(const CheckedRun& run, const std::vector<OutputRule>& rules, const Paths& paths,
             CheckReport& report) const;

  Graph graph_;
  TensorMap expected_;
  std::vector<RunSeries> series_;
  std::vector<std::string> notes_;
  bool tries_all_variants_ = false;
  std::optional<Generation> generation_;
};

}  // namespace tilewright
