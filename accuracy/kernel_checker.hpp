// Checks a package's kernels one by one.
#pragma once

#include "accuracy/check_report.hpp"
#include "accuracy/hidden_errors.hpp"
#include "accuracy/tolerance.hpp"
#include "rpc/runner.hpp"

namespace tilewright {

/// A shadow of the package runs on the reference. Each real kernel is fed what the shadow holds at that
/// point, so that none inherits another's error.
class KernelChecker {
 public:
  /// The runner must have the package loaded, guarded. All of these must outlive the checker.
  KernelChecker(const Package& package, Precision precision, Runner& runner, const Reporter& reporter,
                CheckReport& report);

  Session& shadow() { return shadow_; }
  /// Makes one run, and returns the shadow's outputs.
  TensorMap walk(const std::string& entry, const TensorMap& inputs, const std::string& occasion);
  /// Tries on seeded inputs the variants that no run has needed, and the kernels of states at their largest.
  void try_the_rest();

 private:
  /// `graph` is the step's at these sizes.
  void check(size_t index, const Graph& graph, const std::vector<Tensor>& inputs,
             const std::vector<Tensor>& expected, const SizeValues& sizes, const std::string& occasion);

  const Package& package_;
  Precision precision_;
  Runner& runner_;
  const Reporter& reporter_;
  CheckReport& report_;
  Session shadow_;
  std::vector<bool> has_run_;
};

/// One output of a graph. An index that a shake moves out of range excuses everything.
ShakenReference shaken_reference(const Graph& graph, std::vector<Tensor> inputs, size_t output,
                                 const SizeValues& sizes = {});

/// Keeps the larger error, and the first problem.
void keep_worse(Comparison& worst, const Comparison& other);

}  // namespace tilewright
