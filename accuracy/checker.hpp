// Compares a package with the reference, as a whole and kernel by kernel.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "accuracy/tolerance.hpp"
#include "rpc/runner.hpp"

namespace tilewright {

struct OutputReport {
  std::string name;
  Tolerance tolerance;
  Comparison against_reference;
  /// Where the user gave expected values.
  std::optional<Comparison> against_expected;
};

struct KernelReport {
  /// An index into Package::steps.
  size_t step = 0;
  /// Against the reference, with both fed the reference's own inputs.
  Comparison comparison;
};

struct WrongKernel {
  size_t index = 0;
  Step step;
  /// Such as `kernel 3 (Conv "stem"; opencl conv_gemm)`.
  std::string name;
  std::string problem;
  /// What it was fed, one per input of the step.
  std::vector<Tensor> inputs;
  /// Where its reproducer was saved, if it was.
  std::filesystem::path reproducer;
};

struct CheckReport {
  /// With `auto` resolved.
  std::string target;
  std::vector<OutputReport> outputs;
  std::vector<KernelReport> kernels;
  /// Steps that the target left to the reference.
  int reference_steps = 0;
  /// The first one.
  std::optional<WrongKernel> wrong_kernel;
  /// Why the check failed; empty if it passed.
  std::vector<std::string> problems;
  std::vector<std::string> notes;

  bool passed() const { return problems.empty(); }
};

/// Runs the reference once, for any number of packages of one graph.
class Checker {
 public:
  /// `expected` may hold any of the outputs, as another runtime computed them. Inputs or expected values that
  /// do not fit the graph are an InputError.
  Checker(Graph graph, TensorMap inputs, TensorMap expected = {});

  /// Runs each kernel alone, then the whole package poisoned and guarded, then twice as users would run it.
  /// The package must have its kernels' graphs, as it does when just compiled.
  CheckReport check(const Package& package, Precision precision, Runner& runner, SessionOptions options = {});

  const TensorMap& inputs() const { return inputs_; }
  /// The reference's outputs.
  const TensorMap& reference() const { return reference_; }
  /// One per output of the graph.
  const std::vector<OutputRule>& rules_for(Precision precision);

 private:
  Graph graph_;
  TensorMap inputs_, expected_, reference_;
  std::map<Precision, std::vector<OutputRule>> rules_;
};

}  // namespace tilewright
