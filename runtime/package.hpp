// A compiled model: its buffers, its code, and the steps that run it.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/metrics.hpp"
#include "ops/graph.hpp"
#include "runtime/device.hpp"
#include "runtime/layout.hpp"
#include "runtime/recipe.hpp"

namespace tilewright {

/// An index into Package::buffers.
using BufferId = int;

enum class Memory {
  Host,
  /// A cl_mem buffer or image.
  Device,
  /// Holds a whole Tensor whose shape depends on the data. Only reference steps and outputs use it.
  Dynamic,
};

struct Buffer {
  Memory memory = Memory::Host;
  DType dtype = DType::Float32;
  int64_t elements = 0;
  /// If not 0, an RGBA image of this many texels a row, with elements / 4 / image_width rows.
  int64_t image_width = 0;
  /// Packed weights: `elements` values of `dtype`. Without them the buffer is an activation or scratch.
  std::optional<Tensor> constant;
  /// Buffers that are never alive together share a pool. A host pool is one allocation, in which the buffer
  /// starts at `pool_offset` bytes, a multiple of 64. A device pool is one cl_mem, and its offsets are 0.
  /// Constants and dynamic buffers have none. The model's inputs and outputs have a pool each.
  int pool = -1;
  int64_t pool_offset = 0;
  /// If set, a file holds this in place of `constant`. That may then be empty, for each session to work out.
  std::optional<Recipe> recipe;

  int64_t bytes() const { return elements * size_of(dtype); }
  bool awaits_recipe() const { return recipe && constant && constant->size() == 0; }
};

/// A tensor in a buffer. Several views may share one: a concatenation and its parts, or a reshape.
struct View {
  BufferId buffer = 0;
  TensorType type;
  Layout layout;

  View at(const SizeValues& values) const { return {buffer, type.at(values), layout.at(values)}; }
};

/// Native code is `int32_t entry(void* const* buffers, int32_t first_task, int32_t task_count)`. Tasks are
/// independent, and use at most kNativeStackBytes of stack. Buffers start on multiples of 64 bytes.
inline constexpr int64_t kNativeStackBytes = int64_t{256} << 10;

/// One function. Launches with identical code share it.
struct Program {
  /// Host for native code in Package::native_library, Device for OpenCL C.
  Memory runs_on = Memory::Host;
  /// Unique in the package.
  std::string entry;
  /// A whole OpenCL C 1.2 program with one kernel; for native code, a listing of its loops.
  std::string source;
  int64_t local_memory_bytes = 0;
  /// The subgroup width that the kernel pins, or 0.
  int64_t subgroup_size = 0;
};

struct Launch {
  /// An index into Package::programs.
  int program = 0;
  std::vector<BufferId> arguments;
  /// Work-groups per dimension. For native code, groups[0] is the number of tasks.
  std::array<int64_t, 3> groups = {1, 1, 1};
  std::array<int64_t, 3> group_size = {1, 1, 1};
  /// They follow the buffers: as parameters of an OpenCL kernel, and in native code's array of pointers.
  Sizes scalars;
  /// If it is live, it stands for groups[0], which is then its upper end.
  Size live_groups;
};

/// Short launches that go to the device as one, in which each member's groups wait for those of the members
/// before it. It does the same as those launches would, so a session is free to do without it.
struct Convoy {
  struct Member {
    size_t step = 0, launch = 0;
  };

  /// It takes `arguments`, a buffer with the count of the groups that have ended, and one struct of ints. For
  /// each member that has the groups up to its end, and then its scalars. A member that does not run has no
  /// groups.
  int program = 0;
  std::vector<BufferId> arguments;
  /// In the order of the plan.
  std::vector<Member> members;
  /// A member that has more at a run's sizes is launched by itself.
  int64_t most_groups = 0;
};

/// Knob values by name.
using Config = std::map<std::string, int64_t>;

enum class StepKind {
  /// Runs `launches` in order.
  Kernel,
  /// Interprets `graph` on the host, reading and writing its views wherever they lie.
  Reference,
  /// Copies the buffer of inputs[0] to that of outputs[0], between host and device, up to the tensor's end.
  Transfer,
  /// Repeats the steps that follow it, as `repeat` says. If it has an input, that is a bool which ends the
  /// loop
  /// when it is false.
  Loop,
  /// Reads inputs[0], a vector of int64 whose parts are `checks`, and ends the run if one is out of range.
  Check,
};

/// As the fields of ops::Loop.
struct Repeat {
  size_t steps = 0;
  Size counter, limit, trips;
};

/// `count` indices with which `layer` reads or writes an axis of `extent`.
struct IndexCheck {
  Layer layer;
  Size count, extent;
  /// How many indices they stand for. A check of the lowest and the highest of none is void.
  Size among = 1;
};

/// What users see as one kernel: a fused group of nodes. Winograd and split reductions take several launches.
struct Step {
  StepKind kind = StepKind::Kernel;
  std::vector<Layer> layers;
  /// The library that scheduled it, or "reference".
  std::string target;
  std::string schedule;
  Config config;
  bool tuned = false;
  /// Why this target and schedule were chosen.
  std::string reason;
  /// Arithmetic operations that the direct algorithm needs.
  int64_t flops = 0;
  /// What the step computes, constants included. Its inputs and outputs match the views below by position.
  /// Kernel steps keep it for the checker and the tuner; running them does not need it.
  Graph graph;
  std::vector<View> inputs, outputs;
  std::vector<Launch> launches;

  /// It runs only if none of these is negative.
  Sizes conditions;
  /// A kernel's variants are steps in a row, numbered from 0. Only the first whose conditions hold runs.
  int variant = 0;
  /// Values of its symbols at which it runs, from the smallest. A stored package keeps the last.
  std::vector<SizeValues> samples;
  /// As the Workload's that it was generated from. They are not stored.
  bool shares_weights = false, is_in_place = false;
  Repeat repeat;
  std::vector<IndexCheck> checks;

  /// Whether it stands for layers of the model.
  bool computes() const { return kind == StepKind::Kernel || kind == StepKind::Reference; }
};

struct NamedView {
  std::string name;
  View view;
  /// As Port::fixed: the only value that this input may have. It may then also be left out.
  std::optional<Tensor> fixed;
  /// If not 0, this input's elements index an axis of that extent, and a run refuses any that is out of
  /// range.
  int64_t indexed_extent = 0;
};

/// A tensor that a session keeps from run to run.
struct StateBuffer {
  std::string name;
  /// At its largest. Its strides are the same at every size.
  View view;
  /// As State::initial.
  std::optional<Tensor> initial;
};

struct StateUse {
  /// An index into Package::states.
  size_t state = 0;
  /// Its type when a run starts, and when it ends.
  TensorType before, after;
};

/// One way to run a package.
struct Entry {
  /// An output may lie in a constant or in an input's buffer, but never in a state's.
  std::vector<NamedView> inputs, outputs;
  std::vector<StateUse> state_uses;
  /// A run fails as soon as its sizes are known to break one.
  std::vector<SizeRule> rules;
  /// Its steps end where the next entry's start. The last `commit_steps` of them write the states.
  size_t first_step = 0, commit_steps = 0;
  /// The sizes of a package of one kernel, whose inputs need not tell them.
  SizeValues preset;
  Origin origin;
};

/// What CompileOptions::quantize has done to a model.
struct QuantizationReport {
  /// "int8", "w8", "w4" or "w4a8".
  std::string mode;
  /// The largest of any output on any sample, against the model as it was given. Nothing without samples.
  std::optional<double> error;
  double tolerance = 0;
  /// Of all the model's constants.
  int64_t bytes_before = 0, bytes_after = 0;
  int64_t quantized_layers = 0;
  /// The layers that stay in floats, as the tolerance needs them.
  std::vector<std::string> kept_layers;
};

/// Inputs on which a session tries a variant, with what the reference gives for them.
struct SelfTest {
  struct Output {
    Tensor expected;
    Tolerance tolerance;
    /// It follows a threshold or a ranking of coarse values, so some of it may rightly differ or change
    /// places.
    bool hangs_on_a_choice = false;
  };

  std::string entry;
  TensorMap inputs;
  std::map<std::string, Output> outputs;
};

class MappedFile;

/// It is its own default entry point, and its own first variant.
struct Package : Entry {
  /// The target string with `auto` resolved, and the opt level.
  std::string target;
  int opt_level = 0;
  /// The OpenCL device that it was compiled for, if it uses one.
  std::optional<DeviceProfile> device;
  /// The threads that its native code was scheduled for. It is right on any number.
  int threads = 1;
  /// What the native code needs, such as "x86-64-linux" and {"avx2", "fma"}.
  std::string native_platform;
  std::vector<std::string> native_features;
  /// An ELF shared object with every native program, or empty.
  std::vector<std::byte> native_library;

  std::vector<Buffer> buffers;
  std::vector<Program> programs;
  std::vector<Step> steps;
  std::vector<Convoy> convoys;
  std::vector<StateBuffer> states;
  std::vector<Entry> other_entries;
  /// The default for SessionOptions::max_kernel_ms.
  double max_kernel_ms = 0;
  /// A file does not keep it.
  std::optional<QuantizationReport> quantization;

  /// What it stands for among CompileOptions::variants. Empty if there were none.
  std::string variant_name;
  /// The same model for other devices. They have no variants of their own.
  std::vector<Package> other_variants;
  std::optional<SelfTest> self_test;
  /// The file that its tensors lie in, if any.
  std::shared_ptr<const MappedFile> file;
};

/// The package, and then its other variants.
std::vector<const Package*> variants_of(const Package& package);
/// The variant of that name alone. Any other name is an InputError.
Package only_variant(const Package& package, const std::string& name);

/// The package, and then its other entry points.
std::vector<const Entry*> entries_of(const Package& package);
/// The position among those of the one with this name; 0 for an empty name. Any other is an InputError.
size_t entry_position(const Package& package, const std::string& entry);
/// Throws InputError unless `entry` is empty or is an entry point that the package holds.
void check_entry(const Package& package, const std::string& entry);
/// One past the last step of the entry point at that position.
size_t end_of_entry(const Package& package, size_t position);
/// The buffers of every entry point's inputs and outputs.
std::vector<BufferId> port_buffers(const Package& package);

}  // namespace tilewright
