// From a workload and a choice of schedule to code.
#pragma once

#include "ir/buffer.hpp"
#include "ir/workload.hpp"
#include "schedules/knobs.hpp"
#include "schedules/target.hpp"
#include "targets/native/linker.hpp"

namespace tilewright::targets {

/// A GPU's kernel as a function, which a convoy's kernel can call.
struct Callable {
  /// What its source needs before it, and then the function itself.
  std::vector<std::string> definitions;
  /// It takes the kernel's arguments, and then `shared`, `exchange`, the number of its group, and those of
  /// `await_turn`.
  std::string name;
  int exchange_words = 0;
  bool uses_matrix_unit = false;
  /// The bytes of the arguments that the kernel asks for ahead, by position.
  std::map<int, int64_t> asked;
};

struct GeneratedKernel {
  Program program;
  /// Its arguments, as positions in Generated::buffers.
  std::vector<int> buffers;
  /// Work-groups, or tasks.
  Size groups = 1;
  int64_t group_size = 1;
  /// As in LoweredKernel.
  Sizes scalars, conditions;
  Callable callable;
};

struct Generated {
  std::vector<ir::Buffer> buffers;
  std::vector<GeneratedKernel> kernels;
};

/// By position, the inputs that lie in the buffer of an earlier one, and that one. A GPU's kernel takes such
/// a buffer once, as each argument adds to the cost of a launch.
using Repeats = std::map<int, int>;

/// Text that is equal where `generate` gives the same code for one target.
std::string code_key(const Workload& workload, const Target& target, const Choice& choice,
                     const Repeats& repeats = {});

/// The choice must be one that find_violation accepts. Native objects go to `linker`. Without one this gives
/// the buffers alone, for a workload whose code another with the same key has. Any thread may call it.
Generated generate(const Workload& workload, const Target& target, const Choice& choice, Linker* linker,
                   const Repeats& repeats = {});

}  // namespace tilewright::targets
