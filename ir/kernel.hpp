// What a schedule hands to lowering: scheduled Halide functions, and the buffers between them.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "ir/buffer.hpp"

namespace tilewright::ir {

using Halide::Expr;

/// The name by which expressions refer to the buffer at a position of Plan::buffers.
std::string buffer_name(int buffer);

/// (column, column % 4, row, buffer): the address of an element of an image, four columns to a texel.
/// A row outside the image reads as zeros.
inline constexpr const char* kTexelAddressCall = "texel_address";

/// (value, load): see `with_prefetch`.
inline constexpr const char* kPrefetchCall = "with_prefetch";

/// `value`, with a hint to native code that `element`, which is one load, will be needed soon. The element is
/// not read, so it may lie out of bounds.
Expr with_prefetch(const Expr& value, const Expr& element);

/// One element written: buffer[address] = value, if every guard holds. `value` is evaluated only then.
struct Store {
  int buffer = 0;
  Expr address, value;
  std::vector<Expr> guards;
};

/// How the loop that fills local memory overlaps with the one that reads it.
enum class Prefetch {
  None,
  /// The next step's operands are loaded into registers while this step's are used.
  Registers,
  /// Also alternates between two copies of the local memory, which saves a barrier a step.
  DoubleBuffer,
};

/// The argument by which a function held in registers across barriers tells one work-item's part from
/// another's.
inline constexpr std::string_view kThreadVariable = "thread";

/// One launch. Its loops walk an iteration space of the schedule's choosing, not the output: `function`
/// yields the tuple (value, address, guards...) of a Store, and lowering turns that into the write.
struct Kernel {
  Halide::Func function;
  int destination = 0;
  Prefetch prefetch = Prefetch::None;
  /// If not 0, a work-group is one subgroup of this width, and reading another thread's registers is a
  /// shuffle.
  int subgroup_size = 0;
  /// If defined, the loops themselves, in which `function` is only the name that the tuples are provided to.
  Halide::Internal::Stmt loops;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
};

/// A function with exactly this name. Halide would make the name unique in the process, and its simplifier
/// orders terms by name, so that equal kernels would come out different.
Halide::Func named_function(const std::string& name);

}  // namespace tilewright::ir
