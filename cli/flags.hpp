// The flags that commands share, and the model and options that they stand for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/tilewright.hpp"
#include "cli/command.hpp"

namespace tilewright::cli {

struct Flags {
  std::string model;
  std::vector<std::string> targets, shapes, inputs, cut_at, samples, remotes, states, added_entries;
  std::string precision = "fp32", device, simulate, database, weights, entry, variant;
  /// Empty where none was given.
  std::string winograd, quantize;
  /// -1 where none was given.
  int64_t opt_level = -1;
  int64_t threads = 0;
  double tolerance = CompileOptions().tolerance, max_kernel_ms = 0,
         timeout_seconds = Remote().timeout_seconds;
  bool no_shipped_records = false, json = false;

  /// Adds --device, --simulate, --remote, --timeout and --json.
  void add_machine_flags(Command& command);
  /// Adds those, MODEL, and all that decides how it is loaded, compiled and run.
  void add_model_flags(Command& command);

  /// For the commands that take a package.
  void add_variant_flag(Command& command);

  /// Refuses, before the work is done, an output file that cannot be written or is one that is being read.
  void check_output(const std::string& path, std::vector<std::string> sources = {}) const;

  /// The one --target, or "auto".
  std::string target() const;
  /// Every --remote.
  std::vector<Remote> agents() const;
  /// The first --remote.
  std::optional<Remote> agent() const;
  /// `model_inputs` serve as the sample for --precision auto and --quantize, unless there is a --sample.
  CompileOptions compile_options(const TensorMap& model_inputs = {}) const;
};

struct Model {
  Graph graph;
  /// From --input; empty without it.
  TensorMap inputs;
  /// The entry point that they are for.
  std::string entry;
};

/// Such as "1x3x224x224" or "1,3,224,224". Empty if the text is no shape.
std::optional<Shape> parse_extents(std::string text);

/// The same where an extent may be a range, as in "1..8x1..512".
std::optional<std::vector<Range>> parse_ranges(std::string text);
/// Warns of what the importer passed over.
void print_notes(const Origin& origin);

/// Reads MODEL, with shapes from --shape and --input.
Model load_model(const Flags& flags);

/// Reads files given as FILE.npz or NAME=FILE.npy. An array that has no name gets `only_name`, if that is not
/// empty.
TensorMap read_arrays(const std::vector<std::string>& files, const std::string& only_name = {});

/// MODEL compiled, or read if it is a package, and loaded on its machine.
struct LoadedModel {
  Package package;
  Runner runner;
  /// From --input, or else seeded.
  TensorMap inputs;
  /// The position of the entry point in use.
  size_t entry = 0;
};

enum class InputsAre { Required, Optional };
LoadedModel load_for_running(const Flags& flags, InputsAre inputs);

/// Refuses the flags that a compiled package can no longer honour. It keeps the variants that --variant and
/// --target allow.
Package load_compiled(const Flags& flags);
/// For a session of such a package.
SessionOptions session_options(const Flags& flags);

}  // namespace tilewright::cli
