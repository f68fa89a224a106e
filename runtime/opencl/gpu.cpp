#include "runtime/gpu.hpp"

#include "runtime/opencl/kernels.hpp"
#include "runtime/opencl/program.hpp"
#include "runtime/requirements.hpp"
#include "runtime/unbuilt.hpp"

namespace tilewright::opencl {
namespace {

/// Mali-G610 fails or hangs with a long queue. A desktop GPU needs one, to hide the time of a launch.
constexpr int kIntegratedLaunchesInFlight = 32;
constexpr int kDiscreteLaunchesInFlight = 1024;

bool can_run(const Package& package, const DeviceProfile& device) {
  try {
    check_device_limits(package, device);
    return true;
  } catch (const LimitError&) {
    return false;
  }
}

const Device& choose_device(const Package& package, const std::string& selector) {
  const std::vector<Device>& devices = driver().devices;
  const Device& selected = devices.at(select_device(list_devices(), selector));
  if (!selector.empty()) return selected;
  for (const Device& device : devices) {
    if (package.device && package.device->device_name == device.profile.device_name &&
        package.device->platform_name == device.profile.platform_name) {
      return device;
    }
  }
  if (can_run(package, selected.profile)) return selected;
  for (const Device& device : devices) {
    if (can_run(package, device.profile)) return device;
  }
  return selected;
}

const Device& device_for(const Package& package, const SessionOptions& options) {
  refuse_after_fork();
  if (options.simulate) check_device_limits(package, *options.simulate);
  auto* const context = static_cast<cl_context>(options.opencl_context);
  auto* const queue = static_cast<cl_command_queue>(options.opencl_queue);
  const Device& device = context != nullptr || queue != nullptr ? Queue::device_of(context, queue)
                                                                : choose_device(package, options.device);
  // Kernels have a slow stand-in for a matrix unit.
  DeviceProfile profile = device.profile;
  if (options.simulate) profile.compute_capability = options.simulate->compute_capability;
  check_device_limits(package, profile);
  return device;
}

cl_mem as_memory(void* memory) { return static_cast<cl_mem>(memory); }

template <typename Value>
Value memory_info(void* memory, cl_mem_info name) {
  return query<Value>("clGetMemObjectInfo", driver().clGetMemObjectInfo, as_memory(memory), name);
}

class OpenClGpu final : public Gpu {
 public:
  OpenClGpu(const Device& device, cl_context context, cl_command_queue queue)
      : queue_(device, context, queue) {}

  const DeviceProfile& profile() const override { return queue_.device().profile; }
  std::shared_ptr<void> context() const override { return queue_.shared_context(); }
  void check_process() const override { refuse_after_fork(); }

  GpuMemory allocate(size_t bytes) override { return queue_.create_buffer(bytes); }
  GpuMemory allocate_port(size_t bytes) override {
    return queue_.create_buffer(bytes, queue_.device().integrated ? CL_MEM_ALLOC_HOST_PTR : 0);
  }
  GpuMemory borrow(std::span<std::byte> bytes) override {
    const auto alignment = std::max<uintptr_t>(profile().base_address_alignment_bits / 8, Tensor::kAlignment);
    if (!queue_.device().integrated || bytes.empty() ||
        reinterpret_cast<uintptr_t>(bytes.data()) % alignment != 0)
      return nullptr;
    return queue_.create_buffer(bytes.size(), CL_MEM_USE_HOST_PTR, bytes.data());
  }
  GpuMemory allocate_image(DType dtype, Region region) override { return queue_.create_image(dtype, region); }
  GpuMemory part_of(void* buffer, size_t offset, size_t bytes) override {
    const cl_buffer_region window{offset, bytes};
    return create("clCreateSubBuffer", driver().clCreateSubBuffer, as_memory(buffer), CL_MEM_READ_WRITE,
                  CL_BUFFER_CREATE_TYPE_REGION, &window);
  }

  ForeignBuffer adopt(void* buffer) override {
    if (buffer == nullptr || memory_info<cl_context>(buffer, CL_MEM_CONTEXT) != queue_.context() ||
        memory_info<cl_mem_object_type>(buffer, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER)
      throw InputError("expected a cl_mem buffer of the session's context");
    const auto bytes = memory_info<size_t>(buffer, CL_MEM_SIZE);
    auto* const parent = memory_info<cl_mem>(buffer, CL_MEM_ASSOCIATED_MEMOBJECT);
    const auto flags = memory_info<cl_mem_flags>(buffer, CL_MEM_FLAGS);
    const bool is_aligned = memory_info<uintptr_t>(buffer, CL_MEM_HOST_PTR) % Tensor::kAlignment == 0;
    check(driver().clRetainMemObject(as_memory(buffer)), "clRetainMemObject");
    return {Handle<cl_mem>(as_memory(buffer)), bytes, parent != nullptr ? parent : buffer,
            is_aligned && (flags & CL_MEM_WRITE_ONLY) == 0, is_aligned && (flags & CL_MEM_READ_ONLY) == 0};
  }

  void write(void* buffer, size_t offset, std::span<const std::byte> bytes, bool wait) override {
    queue_.write(as_memory(buffer), offset, bytes, wait);
  }
  void read(void* buffer, size_t offset, std::span<std::byte> bytes) override {
    queue_.read(as_memory(buffer), offset, bytes);
  }
  void fill(void* buffer, size_t bytes, uint32_t word) override {
    queue_.fill(as_memory(buffer), bytes, word);
  }
  void write_image(void* image, Region region, std::span<const std::byte> bytes) override {
    queue_.write_image(as_memory(image), region, bytes);
  }
  void read_image(void* image, Region region, std::span<std::byte> bytes) override {
    queue_.read_image(as_memory(image), region, bytes);
  }

  void build(const Package& package, const SessionOptions& options) override {
    const bool is_integrated = queue_.device().integrated;
    int in_flight =
        is_integrated || options.simulate ? kIntegratedLaunchesInFlight : kDiscreteLaunchesInFlight;
    // Slices that are sent together run as one job, and the screen would get no turn between them.
    if (options.max_kernel_ms > 0 || package.max_kernel_ms > 0) in_flight = 2;
    queue_.limit_launches_in_flight(options.max_launches_in_flight > 0 ? options.max_launches_in_flight
                                                                       : in_flight);
    // An event for each launch would slow a discrete GPU down, which runs a small kernel in microseconds.
    if (is_integrated || options.guarded) queue_.watch_launches();
    ProgramCache cache(options.cache_folder.value_or(default_cache_folder(profile())));
    kernels_ = std::make_unique<Kernels>(package, queue_, cache, options);
  }
  std::vector<int64_t> private_bytes() const override { return kernels_->private_bytes(); }
  void set_arguments(std::span<void* const> memory) override { kernels_->set_arguments(memory); }
  void set_scalar(size_t step, size_t launch, size_t position, int32_t value) override {
    kernels_->set_scalar(step, launch, position, value);
  }
  void launch(size_t step, size_t launch, const Groups& first, const Groups& count) override {
    kernels_->enqueue(step, launch, first, count);
  }
  bool runs_convoy(size_t convoy) const override { return kernels_->runs_convoy(convoy); }
  void launch_convoy(size_t convoy, std::span<const int32_t> numbers, int64_t groups,
                     int64_t group_size) override {
    kernels_->enqueue_convoy(convoy, numbers, groups, group_size);
  }
  void finish() override { queue_.finish(); }
  void abandon() noexcept override { queue_.abandon(); }

  void start_timing() override { queue_.start_recording(); }
  std::vector<double> stop_timing() override { return queue_.stop_recording(); }

 private:
  Queue queue_;
  std::unique_ptr<Kernels> kernels_;
};

}  // namespace
}  // namespace tilewright::opencl

namespace tilewright {

std::unique_ptr<Gpu> open_gpu(const Package& package, const SessionOptions& options) {
  return std::make_unique<opencl::OpenClGpu>(opencl::device_for(package, options),
                                             static_cast<cl_context>(options.opencl_context),
                                             static_cast<cl_command_queue>(options.opencl_queue));
}

DeviceProfile gpu_for(const Package& package, const SessionOptions& options) {
  return opencl::device_for(package, options).profile;
}

std::vector<int> unbuilt_programs(const Package& package, const SessionOptions& options) {
  const opencl::Device& device = opencl::device_for(package, options);
  const opencl::ProgramCache cache(
      options.cache_folder.value_or(opencl::default_cache_folder(device.profile)));
  std::vector<int> unbuilt;
  for (int position = 0; cache.is_enabled() && position < std::ssize(package.programs); ++position) {
    const Program& program = package.programs[position];
    if (program.runs_on == Memory::Device && !opencl::is_cached(device, program.source, cache))
      unbuilt.push_back(position);
  }
  return unbuilt;
}

std::vector<DeviceProfile> list_devices() {
  std::vector<DeviceProfile> profiles;
  for (const opencl::Device& device : opencl::driver().devices) profiles.push_back(device.profile);
  return profiles;
}

std::string why_no_devices() {
  std::string text;
  for (const std::string& trouble : opencl::driver().troubles) text += (text.empty() ? "" : "; ") + trouble;
  return text;
}

}  // namespace tilewright
