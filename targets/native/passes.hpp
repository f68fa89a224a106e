// Native code from lowered loops, through Halide's LLVM back end but without its runtime.
#pragma once

#include "targets/generator.hpp"
#include "targets/lower.hpp"

namespace tilewright::targets {

/// Runs the passes below in order, and gives `linker` an object whose one function, `entry`, runs a range of
/// the kernel's tasks.
GeneratedKernel generate_native(const ir::Pipeline& pipeline, const ir::Kernel& kernel, const CpuProfile& cpu,
                                const std::string& entry, Linker& linker);

/// Unrolling has repeated each kPrefetchCall across a register tile, so only the first in a loop's body
/// counts, and any with a third argument.
Stmt lower_prefetches(const Stmt& body);
/// Turns the calls for pairs of int16 and for dot products of bytes into the vector operations that Halide
/// has instructions for.
Stmt lower_dots(const Stmt& body);

/// LLVM makes an instruction of each lane that does not lie beside the next, and its time grows faster than
/// their number. Where a kernel has many, each access becomes a loop through a small array.
Stmt loop_over_lanes(const Stmt& body);

/// Replaces float32 exp, tanh and erf, which networks use on every element, with arithmetic that vectorises
/// and is within 1e-6 of the result. The other functions become calls into libm.
Stmt expand_math(const Stmt& body, const Halide::Target& target);

/// Where an innermost loop reads single elements from several places of one of these buffers, gives each
/// place a pointer. LLVM would otherwise add the counter to all their indices in a vector, and take that
/// apart at every step. The kernel may not write these buffers, as LLVM takes each pointer for memory of its
/// own.
/// It comes last, as Halide's passes would drop the pointers for unused.
Stmt use_row_pointers(const Stmt& body, const std::set<std::string>& buffers);

}  // namespace tilewright::targets
