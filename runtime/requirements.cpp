#include "runtime/requirements.hpp"

#include <algorithm>
#include <fstream>

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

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

std::string describe_layers(const std::vector<Layer>& layers) {
  constexpr size_t kShown = 6;
  std::string text;
  for (size_t index = 0; index < std::min(layers.size(), kShown); ++index) {
    text += (index > 0 ? ", " : "") + layers[index].type;
    if (!layers[index].name.empty()) text += " \"" + layers[index].name + '"';
  }
  if (layers.size() > kShown) text += fmt::format(" and {} more", layers.size() - kShown);
  return text;
}

std::string describe_step(const Package& package, size_t step) {
  const Step& described = package.steps.at(step);
  if (described.kind == StepKind::Transfer)
    return fmt::format("step {} (a copy to or from the device)", step);
  return fmt::format("kernel {} ({}{}{}{}{})", step, describe_layers(described.layers),
                     described.layers.empty() ? "" : "; ", described.target,
                     described.schedule.empty() ? "" : " ", described.schedule);
}

std::string describe_buffer(const Package& package, BufferId buffer) {
  std::string name = package.buffers.at(buffer).constant ? "the weights" : "a tensor";
  for (const auto* ports : {&package.outputs, &package.inputs}) {
    for (const NamedView& port : *ports) {
      if (port.view.buffer == buffer)
        name = fmt::format("the {} \"{}\"", ports == &package.inputs ? "input" : "output", port.name);
    }
  }
  for (size_t step = 0; step < package.steps.size(); ++step) {
    for (const Launch& launch : package.steps[step].launches) {
      if (std::ranges::count(launch.arguments, buffer) > 0)
        return fmt::format("{} of {}", name, describe_step(package, step));
    }
  }
  return name;
}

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

// On Arm, Linux gives a part number in place of a name.
std::string host_processor() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    const size_t value = line.find(": ");
    if (value == std::string::npos) continue;
    if (line.starts_with("model name")) return line.substr(value + 2);
    if (line.starts_with("CPU part")) return "Arm part " + line.substr(value + 2);
  }
  return host_platform();
}

std::string host_platform() {
#if defined(__aarch64__)
  const std::string processor = "arm-64";
#else
  const std::string processor = "x86-64";
#endif
#if defined(__ANDROID__)
  return processor + "-android";
#else
  return processor + "-linux";
#endif
}

std::vector<std::string> host_features() {
  std::vector<std::string> features;
  const auto add = [&](const char* name, bool present) {
    if (present) features.emplace_back(name);
    return present;
  };
#if defined(__aarch64__)
  const auto capabilities = getauxval(AT_HWCAP);
  add("arm_fp16", (capabilities & HWCAP_ASIMDHP) != 0);
  add("arm_dot_prod", (capabilities & HWCAP_ASIMDDP) != 0);
  add("armv81a", (capabilities & HWCAP_ASIMDRDM) != 0);
  add("armv82a", (capabilities & HWCAP_DCPOP) != 0);
#else
  add("sse41", __builtin_cpu_supports("sse4.1"));
  add("avx", __builtin_cpu_supports("avx"));
  add("fma", __builtin_cpu_supports("fma"));
  // Every processor with AVX2 converts halves.
  add("f16c", add("avx2", __builtin_cpu_supports("avx2")));
  add("avx512", __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd"));
  add("avx512_skylake", __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512dq"));
  add("avx512_cannonlake", __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512vbmi"));
  add("avx512_zen4", __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16"));
#endif
  return features;
}

}  // namespace tilewright
