#include "runtime/requirements.hpp"

#include <algorithm>

#include "runtime/descriptions.hpp"
#include "runtime/host.hpp"
#include "runtime/matrix_units.hpp"

namespace tilewright {
namespace {

std::string describe_limit(const LimitError::Limit& limit, std::string_view device) {
  if (limit.needed == 0) return fmt::format("{}, which {} does not have", limit.name, device);
  return fmt::format("{} for {}, and {} gives {}", limit.needed, limit.name, device, limit.available);
}

/// The extensions that a program's pragmas enable.
std::vector<std::string> enabled_extensions(std::string_view source) {
  constexpr std::string_view kPragma = "#pragma OPENCL EXTENSION ";
  std::vector<std::string> names;
  for (size_t start = source.find(kPragma); start != std::string_view::npos;
       start = source.find(kPragma, start)) {
    start += kPragma.size();
    names.emplace_back(source.substr(start, source.find_first_of(" :", start) - start));
  }
  return names;
}

class LimitChecker {
 public:
  LimitChecker(const Package& package, const DeviceProfile& device) : package_(package), device_(device) {}

  void check_step(size_t index) {
    step_ = index;
    const Step& step = package_.steps[index];
    for (const Launch& launch : step.launches) {
      if (package_.programs[launch.program].runs_on == Memory::Device) check_launch(launch);
    }
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) check_buffer(package_.buffers[view.buffer]);
    }
  }

  void check_total_memory() {
    step_.reset();
    std::map<int, int64_t> pools;
    int64_t total = 0;
    for (const Buffer& buffer : package_.buffers) {
      if (buffer.memory != Memory::Device) continue;
      check_buffer(buffer);
      if (buffer.pool < 0) total += buffer.bytes();
      if (buffer.pool >= 0) pools[buffer.pool] = std::max(pools[buffer.pool], buffer.bytes());
    }
    for (const auto& [pool, bytes] : pools) total += bytes;
    need("CL_DEVICE_GLOBAL_MEM_SIZE", total, device_.global_mem);
  }

 private:
  void check_launch(const Launch& launch) const {
    const Program& program = package_.programs[launch.program];
    for (const std::string& extension : enabled_extensions(program.source)) {
      if (!compiles_extension(device_, extension)) fail({extension});
    }
    for (const MatrixUnit& unit : kMatrixUnits) {
      if (!unit.is_on(device_) && program.source.find(unit.name) != std::string::npos)
        fail({std::string(unit.needs)});
    }
    const auto& widths = device_.subgroup_sizes;
    if (program.subgroup_size > 0 && std::count(widths.begin(), widths.end(), program.subgroup_size) == 0)
      fail({fmt::format("subgroups of {} (cl_intel_required_subgroup_size)", program.subgroup_size)});
    const auto& size = launch.group_size;
    need("CL_DEVICE_MAX_WORK_GROUP_SIZE", size[0] * size[1] * size[2], device_.max_work_group_size);
    for (size_t axis = 0; axis < size.size(); ++axis)
      need("CL_DEVICE_MAX_WORK_ITEM_SIZES", size[axis], device_.max_work_item_sizes[axis]);
    need("CL_DEVICE_LOCAL_MEM_SIZE", program.local_memory_bytes, device_.local_mem_size);
    need("CL_DEVICE_MAX_PARAMETER_SIZE", std::ssize(launch.arguments) * int64_t{sizeof(void*)},
         device_.max_parameter_size);
    for (const BufferId argument : launch.arguments) check_buffer(package_.buffers[argument]);
  }

  void check_buffer(const Buffer& buffer) const {
    if (buffer.memory != Memory::Device) return;
    need("CL_DEVICE_MAX_MEM_ALLOC_SIZE", buffer.bytes(), device_.max_alloc);
    if (buffer.image_width == 0) return;
    if (device_.image2d_max_width == 0) fail({"CL_DEVICE_IMAGE_SUPPORT"});
    need("CL_DEVICE_IMAGE2D_MAX_WIDTH", buffer.image_width, device_.image2d_max_width);
    need("CL_DEVICE_IMAGE2D_MAX_HEIGHT", buffer.elements / 4 / buffer.image_width,
         device_.image2d_max_height);
  }

  void need(const char* name, int64_t needed, int64_t available) const {
    if (needed > available) fail({name, needed, available});
  }

  [[noreturn]] void fail(LimitError::Limit limit) const {
    throw LimitError(package_, step_, std::move(limit),
                     (device_.simulated ? "the simulated " : "") + device_.device_name);
  }

  const Package& package_;
  const DeviceProfile& device_;
  std::optional<size_t> step_;
};

}  // namespace

LimitError::LimitError(const Package& package, std::optional<size_t> step, Limit limit,
                       std::string_view device)
    : DeviceError("{} needs {}", step ? describe_step(package, *step) : "the model",
                  describe_limit(limit, device)),
      step(step),
      limit(std::move(limit)) {}

bool uses_opencl(const Package& package) {
  return std::any_of(package.buffers.begin(), package.buffers.end(),
                     [](const Buffer& buffer) { return buffer.memory == Memory::Device; });
}

bool compiles_extension(const DeviceProfile& device, std::string_view extension) {
  // NVIDIA's compiler takes half arithmetic, though its devices do not list it.
  return device.has_extension(extension) ||
         (extension == "cl_khr_fp16" && device.platform_name == "NVIDIA CUDA");
}

void check_device_limits(const Package& package, const DeviceProfile& device) {
  // The loader would call through a null pointer for a function that such a driver lacks.
  if (device.device_version.starts_with("OpenCL 1.0") || device.device_version.starts_with("OpenCL 1.1"))
    throw LimitError(package, std::nullopt, {"OpenCL 1.2"}, device.device_name);
  LimitChecker checker(package, device);
  for (size_t step = 0; step < package.steps.size(); ++step) checker.check_step(step);
  checker.check_total_memory();
}

void check_processor(const Package& package) {
  if (package.native_library.empty()) return;
  if (package.native_platform != host_platform()) {
    throw DeviceError("the package's native code is for {}, and this machine is {}", package.native_platform,
                      host_platform());
  }
  const std::vector<std::string> present = host_features();
  for (const std::string& feature : package.native_features) {
    if (std::find(present.begin(), present.end(), feature) == present.end())
      throw DeviceError("the package's native code needs {}, which this processor does not have", feature);
  }
}

}  // namespace tilewright
