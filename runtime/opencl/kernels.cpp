#include "runtime/opencl/kernels.hpp"

#include <CL/cl_ext.h>

#include <algorithm>
#include <mutex>

#include "core/parallel.hpp"
#include "runtime/build_error.hpp"
#include "runtime/descriptions.hpp"
#include "runtime/opencl/program.hpp"
#include "runtime/requirements.hpp"
#include "runtime/source_marks.hpp"

namespace tilewright::opencl {
namespace {

/// `count` work-groups of a launch from `first` on.
Range range_of(const Launch& launch, const Groups& first, const Groups& count) {
  Range range;
  for (size_t axis = 0; axis < 3; ++axis) {
    range.local[axis] = launch.group_size[axis];
    range.offset[axis] = first[axis] * launch.group_size[axis];
    range.global[axis] = count[axis] * launch.group_size[axis];
  }
  return range;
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

/// Intel's GPUs count spills apart.
int64_t private_bytes_of(const Device& device, cl_kernel kernel) {
  const auto bytes = [&](cl_kernel_work_group_info name) {
    return query<int64_t>("clGetKernelWorkGroupInfo", driver().clGetKernelWorkGroupInfo, kernel, device.id,
                          name);
  };
  const bool counts_spills = device.profile.kind == DeviceKind::Gpu &&
                             device.profile.has_extension("cl_intel_required_subgroup_size");
  return bytes(CL_KERNEL_PRIVATE_MEM_SIZE) + (counts_spills ? bytes(CL_KERNEL_SPILL_MEM_SIZE_INTEL) : 0);
}

/// A convoy's groups wait for earlier ones. OpenCL does not promise that those go on meanwhile, but they do
/// on NVIDIA's GPUs, and on Intel's CPU runtime where it stands in for one. PoCL miscompiles a convoy's
/// barriers.
bool runs_convoys(const DeviceProfile& device, const SessionOptions& options) {
  return device.compute_capability >= kConvoyCapability ||
         (options.simulate && device.kind == DeviceKind::Cpu && device.platform_name.starts_with("Intel"));
}

void set_buffer(cl_kernel kernel, size_t index, const void* memory) {
  check(driver().clSetKernelArg(kernel, index, sizeof(memory), static_cast<const void*>(&memory)),
        "clSetKernelArg");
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

Kernels::Kernels(const Package& package, Queue& queue, ProgramCache& cache, const SessionOptions& options)
    : package_(package), queue_(queue), programs_(package.programs.size()) {
  private_bytes_.resize(package.steps.size());
  for (const Step& step : package.steps) kernels_.emplace_back(step.launches.size());
  if (runs_convoys(queue.device().profile, options)) convoys_.resize(package.convoys.size());
  const std::vector<std::string> refusals = build_programs(cache, options.reporter);
  for_each_launch([&](size_t step, const Launch& launch, Kernel& kernel) {
    kernel = create("clCreateKernel", driver().clCreateKernel, programs_[launch.program].get(),
                    package.programs[launch.program].entry.c_str());
    check_built_limits(step, launch, kernel.get());
    private_bytes_[step] = std::max(private_bytes_[step], private_bytes_of(queue_.device(), kernel.get()));
  });
  for (size_t index = 0; index < convoys_.size(); ++index) {
    const Convoy& convoy = package.convoys[index];
    convoys_[index] = convoy_kernel(convoy, refusals[convoy.program], options.reporter);
  }
  if (convoys_.empty()) return;
  ended_groups_ = queue.create_buffer(sizeof(uint32_t));
  queue.fill(ended_groups_.get(), sizeof(uint32_t), 0);
}

Kernels::Kernel Kernels::convoy_kernel(const Convoy& convoy, const std::string& refusal,
                                       const Reporter& reporter) const {
  try {
    if (!programs_[convoy.program]) throw BuildError(refusal, {});
    Kernel kernel = create("clCreateKernel", driver().clCreateKernel, programs_[convoy.program].get(),
                           package_.programs[convoy.program].entry.c_str());
    for (const auto& [step, launch] : convoy.members)
      check_built_limits(step, package_.steps[step].launches[launch], kernel.get());
    return kernel;
  } catch (const DeviceError& error) {
    reporter.note(fmt::format("the convoy that starts at {} is launched kernel by kernel: {}",
                              describe_step(package_, convoy.members[0].step), error.what()));
    return nullptr;
  }
}

std::vector<std::string> Kernels::build_programs(ProgramCache& cache, const Reporter& reporter) {
  std::map<int, size_t> first_steps;
  for_each_launch(
      [&](size_t step, const Launch& launch, Kernel&) { first_steps.try_emplace(launch.program, step); });
  for (const Convoy& convoy : std::span(package_.convoys).first(convoys_.size()))
    first_steps.try_emplace(convoy.program, convoy.members[0].step);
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
  return refusals;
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

void Kernels::set_arguments(std::span<void* const> memory) {
  const auto set_buffers = [&](const Kernel& kernel, const std::vector<BufferId>& buffers) {
    for (size_t index = 0; index < buffers.size(); ++index)
      set_buffer(kernel.get(), index, memory[buffers[index]]);
  };
  for_each_launch(
      [&](size_t, const Launch& launch, Kernel& kernel) { set_buffers(kernel, launch.arguments); });
  for (size_t index = 0; index < convoys_.size(); ++index) {
    if (!convoys_[index]) continue;
    const std::vector<BufferId>& buffers = package_.convoys[index].arguments;
    set_buffers(convoys_[index], buffers);
    set_buffer(convoys_[index].get(), buffers.size(), ended_groups_.get());
  }
}

void Kernels::set_scalar(size_t step, size_t launch, size_t position, int32_t value) {
  const auto index = static_cast<cl_uint>(package_.steps[step].launches[launch].arguments.size() + position);
  check(driver().clSetKernelArg(kernels_[step][launch].get(), index, sizeof(value), &value),
        "clSetKernelArg");
}

void Kernels::enqueue(size_t step, size_t launch, const Groups& first, const Groups& count) {
  queue_.launch(kernels_[step][launch].get(), range_of(package_.steps[step].launches[launch], first, count));
}

void Kernels::enqueue_convoy(size_t convoy, std::span<const int32_t> numbers, int64_t groups,
                             int64_t group_size) {
  cl_kernel kernel = convoys_[convoy].get();
  check(driver().clSetKernelArg(kernel, package_.convoys[convoy].arguments.size() + 1, numbers.size_bytes(),
                                numbers.data()),
        "clSetKernelArg");
  queue_.launch(kernel, range_of({.group_size = {group_size, 1, 1}}, {0, 0, 0}, {groups, 1, 1}));
}

}  // namespace tilewright::opencl
