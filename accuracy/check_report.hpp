// What a check found.
#pragma once

#include <filesystem>

#include "core/metrics.hpp"
#include "runtime/package.hpp"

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
  SizeValues sizes;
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

  /// The runs that were made, where sizes, states or entry points tell them apart.
  std::vector<std::string> runs;
  /// If the model was quantised for the check. The rest of the report is then about the quantised graph.
  std::optional<QuantizationReport> quantization;

  bool passed() const { return problems.empty(); }
};

}  // namespace tilewright
