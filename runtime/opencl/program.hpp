// Building OpenCL programs.
#pragma once

#include <string>

#include "runtime/opencl/program_cache.hpp"
#include "runtime/opencl/queue.hpp"

namespace tilewright::opencl {

/// Builds `source`, or loads what an earlier build left in the cache. A failed build is a BuildError with the
/// compiler's log and no steps.
Handle<cl_program> build_program(const Queue& queue, const std::string& source, ProgramCache& cache);

bool is_cached(const Device& device, const std::string& source, const ProgramCache& cache);

}  // namespace tilewright::opencl
