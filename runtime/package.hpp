// A compiled model: its buffers, its code, and the steps that run it.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ops/graph.hpp"
#include "runtime/device.hpp"
#include "runtime/layout.hpp"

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

  int64_t bytes() const { return elements * size_of(dtype); }
};

/// A tensor in a buffer. Several views may share one: a concatenation and its parts, or a reshape.
struct View {
  BufferId buffer = 0;
  TensorType type;
  Layout layout;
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
};

/// Knob values by name.
using Config = std::map<std::string, int64_t>;

enum class StepKind {
  /// Runs `launches` in order.
  Kernel,
  /// Interprets `graph` on the host, reading and writing its views wherever they lie.
  Reference,
  /// Copies the whole buffer of inputs[0] to that of outputs[0], between host and device.
  Transfer,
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

/// `count` indices with which `layer` reads an axis of `extent`.
struct IndexCheck {
  Layer layer;
  int64_t count = 0, extent = 0;
};

struct Package {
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
  /// An output may lie in a constant or in an input's buffer.
  std::vector<NamedView> inputs, outputs;
  /// A vector of int64 that the steps fill like an output. `index_checks` are its parts, in order, and a run
  /// fails if one of them is out of range.
  std::optional<View> computed_indices;
  std::vector<IndexCheck> index_checks;

  /// The default for SessionOptions::max_kernel_ms.
  double max_kernel_ms = 0;
};

}  // namespace tilewright
