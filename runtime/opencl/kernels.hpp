// A package's OpenCL launches, built and ready to queue.
#pragma once

#include <vector>

#include "core/progress.hpp"
#include "runtime/opencl/program_cache.hpp"
#include "runtime/opencl/queue.hpp"
#include "runtime/storage.hpp"

namespace tilewright::opencl {

/// Holds one cl_kernel per launch, so that arguments are set once and a run only queues.
class Kernels {
 public:
  /// Builds each program once, on all cores. Throws a BuildError, or a LimitError if a built kernel cannot
  /// take its launch.
  Kernels(const Package& package, Queue& queue, ProgramCache& cache, const Reporter& reporter);

  void set_arguments(const Storage& storage);
  /// Finds how many work-groups of each launch run within the limit. Runs the kernels on whatever their
  /// buffers hold.
  void slice(double max_milliseconds);

  /// Queues one launch of a step, and returns the number of slices that it took.
  int64_t enqueue(size_t step, size_t launch);

 private:
  struct Kernel {
    Handle<cl_kernel> handle;
    /// Work-groups per dimension that are queued at a time.
    std::array<int64_t, 3> slice = {1, 1, 1};
  };

  void build_programs(ProgramCache& cache, const Reporter& reporter);
  void check_built_limits(size_t step, const Launch& launch, cl_kernel kernel) const;
  template <typename Function>
  void for_each_launch(Function function);

  const Package& package_;
  Queue& queue_;
  std::vector<Handle<cl_program>> programs_;
  /// By step, then by launch.
  std::vector<std::vector<Kernel>> kernels_;
};

}  // namespace tilewright::opencl
