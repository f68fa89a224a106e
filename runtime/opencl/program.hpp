// Building OpenCL programs, through a cache of built ones on disk.
#pragma once

#include <filesystem>
#include <string>

#include "runtime/opencl/queue.hpp"

namespace tilewright::opencl {

/// $TILEWRIGHT_CACHE_DIR, or "tilewright" in the user's cache folder; empty where there is no cache.
std::filesystem::path default_cache_folder(const DeviceProfile& device);

/// Builds `source`, or loads what an earlier build left in `cache_folder`, unless that is empty. A stale or
/// damaged entry is rebuilt, and a cache that cannot be written is no error. A failed build is a DeviceError
/// with the compiler's log.
Handle<cl_program> build_program(const Queue& queue, const std::string& source,
                                 const std::filesystem::path& cache_folder);

}  // namespace tilewright::opencl
