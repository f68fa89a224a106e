#include "runtime/opencl/kernels.hpp"

#include <CL/cl_ext.h>

#include <algorithm>
#include <mutex>

#include "core/parallel.hpp"
#include "core/timing.hpp"
#include "runtime/build_error.hpp"
#include "runtime/descriptions.hpp"
#include "runtime/opencl/program.hpp"
#include "runtime/requirements.hpp"

namespace tilewright::opencl {
namespace {

using Groups = std::array<int64_t, 3>;

/// `count` work-groups of a launch from `first` on, as far as it has them.
Range range_of(const Launch& launch, const Groups& first, const Groups& count) {
  Range range;
  for (size_t axis = 0; axis < 3; ++axis) {
    range.local[axis] = launch.group_size[axis];
    range.offset[axis] = first[axis] * launch.group_size[axis];
    range.global[axis] = std::min(count[axis], launch.groups[axis] - first[axis]) * launch.group_size[axis];
  }
  return range;
}

/// Twice the box, grown along the first dimension that has more groups.
Groups doubled(Groups box, const Groups& groups) {
  const auto axis = std::mismatch(box.begin(), box.end(), groups.begin()).first - box.begin();
  box.at(axis) = std::min(2 * box.at(axis), groups.at(axis));
  return box;
}

/// The width that the compiler gave the kernel's subgroups, where the driver can say.
std::optional<int64_t> built_subgroup_size(const Device& device, cl_kernel kernel, const Launch& launch) {
  const auto get_info = reinterpret_cast<decltype(&clGetKernelSubGroupInfoKHR)>(
      driver().clGetExtensionFunctionAddressForPlatform(device.platform, "clGetKernelSubGroupInfoKHR"));
  if (get_info == nullptr) return std::nullopt;
  const Range range = range_of(launch, {0, 0, 0}, launch.groups);
  return query<int64_t>("clGetKernelSubGroupInfoKHR", get_info, kernel, device.id,
                        CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE_KHR, sizeof(range.local),
                        range.local.data());
}

}  // namespace

template <typename Function>
void Kernels::for_each_launch(Function function) {
  for (size_t step = 0; step < package_.steps.size(); ++step) {
    const std::vector<Launch>& launches = package_.steps[step].launches;
    for (size_t index = 0; index < launches.size(); ++index) {
      if (package_.programs[launches[index].program].runs_on != Memory::Device) continue;
      try {
        function(step, launches[index], kernels_[step][index]);
      } catch (const LimitError&) {
        throw;
      } catch (const DeviceError& error) {
        throw DeviceError("{}: {}", describe_step(package_, step), error.what());
      }
    }
  }
}

Kernels::Kernels(const Package& package, Queue& queue, ProgramCache& cache, const Reporter& reporter)
    : package_(package), queue_(queue), programs_(package.programs.size()) {
  for (const Step& step : package.steps) kernels_.emplace_back(step.launches.size());
  build_programs(cache, reporter);
  for_each_launch([&](size_t step, const Launch& launch, Kernel& kernel) {
    kernel.handle = create("clCreateKernel", driver().clCreateKernel, programs_[launch.program].get(),
                           package.programs[launch.program].entry.c_str());
    kernel.slice = launch.groups;
    check_built_limits(step, launch, kernel.handle.get());
  });
}

void Kernels::build_programs(ProgramCache& cache, const Reporter& reporter) {
  std::map<int, size_t> first_steps;
  for_each_launch(
      [&](size_t step, const Launch& launch, Kernel&) { first_steps.try_emplace(launch.program, step); });
  const std::vector<std::pair<int, size_t>> jobs(first_steps.begin(), first_steps.end());

  std::mutex progress_mutex;
  int64_t built = 0;
  // A refusal does not stop the other builds, so that the compiler hears of all of them at once.
  std::vector<std::string> refusals(programs_.size());
  const auto build = [&](int64_t job) {
    const auto [program, step] = jobs[job];
    try {
      programs_[program] = build_program(queue_, package_.programs[program].source, cache);
    } catch (const BuildError& error) {
      refusals[program] = error.what();
    } catch (const DeviceError& error) {
      throw DeviceError("{}: {}", describe_step(package_, step), error.what());
    }
    const std::scoped_lock lock(progress_mutex);
    reporter.progress("building OpenCL programs", ++built, std::ssize(jobs));
  };
  if (queue_.device().profile.platform_name == "Oclgrind") {  // Its API is for one thread.
    for (int64_t job = 0; job < std::ssize(jobs); ++job) build(job);
  } else {
    parallel_for(std::ssize(jobs), build);
  }
  cache.trim();

  std::vector<size_t> unbuilt;
  std::string message;
  for_each_launch([&](size_t step, const Launch& launch, Kernel&) {
    if (programs_[launch.program]) return;
    if (unbuilt.empty())
      message = fmt::format("{}: {}", describe_step(package_, step), refusals[launch.program]);
    unbuilt.push_back(step);
  });
  if (!unbuilt.empty()) throw BuildError(message, std::move(unbuilt));
}

void Kernels::check_built_limits(size_t step, const Launch& launch, cl_kernel kernel) const {
  const Device& device = queue_.device();
  const auto info = [&](cl_kernel_work_group_info name) {
    return query<int64_t>("clGetKernelWorkGroupInfo", driver().clGetKernelWorkGroupInfo, kernel, device.id,
                          name);
  };
  const auto fail = [&](const char* name, int64_t needed, int64_t available) {
    throw LimitError(package_, step, {name, needed, available}, device.profile.device_name);
  };
  const int64_t items = launch.group_size[0] * launch.group_size[1] * launch.group_size[2];
  if (const int64_t limit = info(CL_KERNEL_WORK_GROUP_SIZE); items > limit)
    fail("CL_KERNEL_WORK_GROUP_SIZE", items, limit);
  if (const int64_t used = info(CL_KERNEL_LOCAL_MEM_SIZE); used > device.profile.local_mem_size)
    fail("CL_DEVICE_LOCAL_MEM_SIZE", used, device.profile.local_mem_size);
  if (const int64_t pinned = package_.programs[launch.program].subgroup_size; pinned > 0) {
    const int64_t width = built_subgroup_size(device, kernel, launch).value_or(pinned);
    if (width != pinned) fail("CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE", pinned, width);
  }
}

void Kernels::set_arguments(const Storage& storage) {
  for_each_launch([&](size_t, const Launch& launch, Kernel& kernel) {
    for (cl_uint index = 0; index < launch.arguments.size(); ++index) {
      cl_mem memory = storage.device_memory(launch.arguments[index]);
      check(driver().clSetKernelArg(kernel.handle.get(), index, sizeof(void*), static_cast<void*>(&memory)),
            "clSetKernelArg");
    }
  });
}

// The slice doubles from a single work-group, so that not even this search runs far past the limit.
void Kernels::slice(double max_milliseconds) {
  for_each_launch([&](size_t, const Launch& launch, Kernel& kernel) {
    if (launch.groups[0] * launch.groups[1] * launch.groups[2] <= 1) return;
    const auto time = [&](const Groups& box) {
      const Stopwatch stopwatch;
      queue_.launch(kernel.handle.get(), range_of(launch, {0, 0, 0}, box));
      queue_.finish();
      return stopwatch.milliseconds();
    };
    // A first launch can include the driver's own compiling, so a slow one is timed again.
    const auto has_room = [&](const Groups& box) {
      if (2 * time(box) <= max_milliseconds) return true;
      return 2 * time(box) <= max_milliseconds;
    };
    kernel.slice = {1, 1, 1};
    while (kernel.slice != launch.groups && has_room(kernel.slice))
      kernel.slice = doubled(kernel.slice, launch.groups);
  });
}

int64_t Kernels::enqueue(size_t step, size_t launch) {
  const Launch& planned = package_.steps[step].launches[launch];
  const Kernel& kernel = kernels_[step][launch];
  int64_t slices = 0;
  for (int64_t z = 0; z < planned.groups[2]; z += kernel.slice[2]) {
    for (int64_t y = 0; y < planned.groups[1]; y += kernel.slice[1]) {
      for (int64_t x = 0; x < planned.groups[0]; x += kernel.slice[0], ++slices)
        queue_.launch(kernel.handle.get(), range_of(planned, {x, y, z}, kernel.slice));
    }
  }
  return slices;
}

}  // namespace tilewright::opencl
