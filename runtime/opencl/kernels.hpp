// A package's OpenCL launches, built and ready to queue.
#pragma once

#include <vector>

#include "core/progress.hpp"
#include "runtime/opencl/program_cache.hpp"
#include "runtime/opencl/queue.hpp"

namespace tilewright::opencl {

/// Holds one cl_kernel per launch, so that arguments are set once and a run only queues.
class Kernels {
 public:
  /// Builds each program once, on all cores. Throws a BuildError, or a LimitError if a built kernel cannot
  /// take its launch.
  Kernels(const Package& package, Queue& queue, ProgramCache& cache, const SessionOptions& options);

  // As Gpu's.
  const std::vector<int64_t>& private_bytes() const { return private_bytes_; }
  void set_arguments(std::span<void* const> memory);
  void set_scalar(size_t step, size_t launch, size_t position, int32_t value);
  void enqueue(size_t step, size_t launch, const Groups& first, const Groups& count);
  bool runs_convoy(size_t convoy) const { return convoy < convoys_.size() && convoys_[convoy]; }
  void enqueue_convoy(size_t convoy, std::span<const int32_t> numbers, int64_t groups, int64_t group_size);

 private:
  using Kernel = Handle<cl_kernel>;

  /// Returns, by program, why the driver has refused it.
  std::vector<std::string> build_programs(ProgramCache& cache, const Reporter& reporter);
  /// Null, with a note, if the driver refuses it.
  Kernel convoy_kernel(const Convoy& convoy, const std::string& refusal, const Reporter& reporter) const;
  void check_built_limits(size_t step, const Launch& launch, cl_kernel kernel) const;
  template <typename Function>
  void for_each_launch(Function function);

  const Package& package_;
  Queue& queue_;
  std::vector<Handle<cl_program>> programs_;
  /// By step, then by launch.
  std::vector<std::vector<Kernel>> kernels_;
  /// One for each of the package's, or none where the device is not sure to run them.
  std::vector<Kernel> convoys_;
  /// The counter that all convoys take.
  Handle<cl_mem> ended_groups_;
  std::vector<int64_t> private_bytes_;
};

}  // namespace tilewright::opencl
