// Tilewright's C++ API.
//
//   namespace tw = tilewright;
//   tw::Graph graph = tw::load("resnet50.onnx");
//   tw::Package package = tw::compile(graph, "opencl -device=mali", {.opt_level = 3});
//   tw::Session session(package);
//   auto outputs = session.run({{"data", image}});
//
// A bad model, option or tensor is an InputError, and a failing driver or connection a DeviceError.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "accuracy/checker.hpp"
#include "core/npz.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/import/import.hpp"
#include "runtime/package_file.hpp"
#include "runtime/session.hpp"

namespace tilewright {

/// Reads an ONNX model, a TFLite model or a Caffe .prototxt.
Graph load(const std::filesystem::path& path, const LoadOptions& options = {});

enum class PrecisionChoice {
  Fp32,
  /// Half storage, and half arithmetic where the device has it. Long sums stay in fp32.
  Fp16,
  /// Fp16 but for the layers that would break CompileOptions::tolerance on its samples.
  Auto,
};

enum class QuantizeChoice {
  None,
  /// Activations and weights in 8 bits. It needs samples.
  Int8,
  /// Weights alone, in 8 or 4 bits.
  W8,
  W4,
  /// As W4, and the CPU rounds the other operand of a matrix product to 8 bits as it runs. See
  /// ops::MatMul::coarse.
  W4A8,
};

/// Stands for a tolerance of 0.01 for PrecisionChoice::Auto, 0.1 for Int8 and W8, and 0.5 for 4 bits.
inline constexpr double kUsualTolerance = -1;

struct CompileOptions {
  int opt_level = 3;
  PrecisionChoice precision = PrecisionChoice::Fp32;
  /// The largest output tile that Winograd may use: 4, 2, or 0 to forbid it.
  int winograd_tile = 4;
  /// CPU threads; 0 for every fast core, or for 4 when cross-compiling.
  int threads = 0;
  /// An OpenCL device by index or by a part of its name; empty for the best one.
  std::string device;
  /// Compiles for a device that need not be here: a shipped profile's id, or a file from `devices --json`.
  std::string simulate;
  /// Tuning records; unset for the user's default database.
  std::optional<std::filesystem::path> database;
  bool use_shipped_records = true;
  /// Compiles for an agent's machine, and runs there whatever has to be run.
  std::optional<Remote> remote;
  /// For PrecisionChoice::Auto and `quantize`: typical inputs, and the error that each output may have on
  /// them.
  std::vector<TensorMap> samples;
  double tolerance = kUsualTolerance;
  Reporter reporter;
  /// With samples, layers stay in floats where the tolerance needs it.
  QuantizeChoice quantize = QuantizeChoice::None;
  /// For `compile`: the package gets a variant for each of these profiles or targets, in order of preference.
  std::vector<std::string> variants;
  /// For `compile`: inputs on which a session tries a variant, once for each device and driver.
  std::optional<TensorMap> self_test;
};

/// `target` is a name such as "cpu" or "opencl -device=mali", or a comma list in order of preference. Where
/// the OpenCL device is at hand, the kernels are built on it, and generated anew if the driver refuses one or
/// allows it smaller work-groups than it promised.
Package compile(const Graph& graph, std::string_view target = "auto", const CompileOptions& options = {});

struct CheckOptions {
  CompileOptions compile;
  /// Empty for seeded ones.
  TensorMap inputs;
  uint64_t seed = 0;
  /// Any of the outputs, as another runtime computed them from `inputs`.
  TensorMap expected;
  /// See SessionOptions.
  double max_kernel_ms = 0;
  /// Where to save the reproducer of the first wrong kernel; empty for nowhere.
  std::filesystem::path reproducer;
  /// Runs the kernels in this process, as a debugger needs, and not in a worker whose crash is a DeviceError.
  bool in_process = false;
  /// The entry point that `inputs` are for; empty for the default. All of them are checked.
  std::string entry;
  /// If not 0, the runs of a model with state go on to this number, as the tokens of a generation do.
  int64_t steps = 0;
};

/// Compiles the graph and compares it with the reference, as a whole and kernel by kernel. It tries both ends
/// of any ranges and odd sizes between, and several runs of any state.
CheckReport check(const Graph& graph, std::string_view target = "auto", const CheckOptions& options = {});

/// The same for several targets, with one run of the reference.
std::vector<CheckReport> check_each(const Graph& graph, const std::vector<std::string>& targets,
                                    const CheckOptions& options = {});

/// Generates a reproducer's kernel again and checks it. The file decides the target, opt level and precision.
CheckReport check_reproducer(const std::filesystem::path& path, const CheckOptions& options = {});

}  // namespace tilewright
