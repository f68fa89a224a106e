#include "runtime/opencl/driver.hpp"

#include <CL/cl_ext.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "core/error.hpp"

namespace tilewright::opencl {
namespace {

/// The ICD loader, then the vendors' libraries on Android, where many phones have no loader.
constexpr std::array kLibraries = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libGLES_mali.so",
    "libmali.so",
    "/vendor/lib64/libOpenCL.so",
    "/vendor/lib64/egl/libGLES_mali.so",
    "/vendor/lib64/libGLES_mali.so",
    "/vendor/lib64/egl/libmali.so",
    "/vendor/lib64/libmali.so",
};

std::string_view status_name(cl_int status) {
#define TILEWRIGHT_NAME(name) \
  case name: return #name;
  // clang-format off
  switch (status) {
    TILEWRIGHT_NAME(CL_DEVICE_NOT_FOUND) TILEWRIGHT_NAME(CL_DEVICE_NOT_AVAILABLE)
    TILEWRIGHT_NAME(CL_COMPILER_NOT_AVAILABLE) TILEWRIGHT_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    TILEWRIGHT_NAME(CL_OUT_OF_RESOURCES) TILEWRIGHT_NAME(CL_OUT_OF_HOST_MEMORY)
    TILEWRIGHT_NAME(CL_PROFILING_INFO_NOT_AVAILABLE) TILEWRIGHT_NAME(CL_IMAGE_FORMAT_NOT_SUPPORTED)
    TILEWRIGHT_NAME(CL_BUILD_PROGRAM_FAILURE) TILEWRIGHT_NAME(CL_MISALIGNED_SUB_BUFFER_OFFSET)
    TILEWRIGHT_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) TILEWRIGHT_NAME(CL_INVALID_VALUE)
    TILEWRIGHT_NAME(CL_INVALID_PLATFORM) TILEWRIGHT_NAME(CL_INVALID_DEVICE)
    TILEWRIGHT_NAME(CL_INVALID_CONTEXT) TILEWRIGHT_NAME(CL_INVALID_QUEUE_PROPERTIES)
    TILEWRIGHT_NAME(CL_INVALID_COMMAND_QUEUE) TILEWRIGHT_NAME(CL_INVALID_MEM_OBJECT)
    TILEWRIGHT_NAME(CL_INVALID_IMAGE_SIZE) TILEWRIGHT_NAME(CL_INVALID_BINARY)
    TILEWRIGHT_NAME(CL_INVALID_BUILD_OPTIONS) TILEWRIGHT_NAME(CL_INVALID_PROGRAM)
    TILEWRIGHT_NAME(CL_INVALID_PROGRAM_EXECUTABLE) TILEWRIGHT_NAME(CL_INVALID_KERNEL_NAME)
    TILEWRIGHT_NAME(CL_INVALID_KERNEL) TILEWRIGHT_NAME(CL_INVALID_ARG_INDEX)
    TILEWRIGHT_NAME(CL_INVALID_ARG_VALUE) TILEWRIGHT_NAME(CL_INVALID_ARG_SIZE)
    TILEWRIGHT_NAME(CL_INVALID_KERNEL_ARGS) TILEWRIGHT_NAME(CL_INVALID_WORK_GROUP_SIZE)
    TILEWRIGHT_NAME(CL_INVALID_WORK_ITEM_SIZE) TILEWRIGHT_NAME(CL_INVALID_GLOBAL_OFFSET)
    TILEWRIGHT_NAME(CL_INVALID_EVENT) TILEWRIGHT_NAME(CL_INVALID_OPERATION)
    TILEWRIGHT_NAME(CL_INVALID_BUFFER_SIZE) TILEWRIGHT_NAME(CL_INVALID_GLOBAL_WORK_SIZE)
    TILEWRIGHT_NAME(CL_INVALID_IMAGE_DESCRIPTOR) TILEWRIGHT_NAME(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)
    TILEWRIGHT_NAME(CL_INVALID_KERNEL_DEFINITION) TILEWRIGHT_NAME(CL_INVALID_PROPERTY)
    default: return "an unlisted status";
  }
  // clang-format on
#undef TILEWRIGHT_NAME
}

bool find_functions(void* library, Driver& cl) {
  bool complete = true;
#define TILEWRIGHT_FIND(name)                                           \
  cl.name = reinterpret_cast<decltype(cl.name)>(dlsym(library, #name)); \
  complete = complete && cl.name != nullptr;
  TILEWRIGHT_OPENCL_FUNCTIONS(TILEWRIGHT_FIND)
#undef TILEWRIGHT_FIND
  return complete;
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    const size_t length = std::min(text.find(' '), text.size());
    if (length > 0) words.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

Device describe(const Driver& cl, cl_platform_id platform, cl_device_id id) {
  constexpr std::string_view kCall = "clGetDeviceInfo";
  const auto text = [&](cl_device_info name) { return query_text(kCall, cl.clGetDeviceInfo, id, name); };
  const auto word = [&](cl_device_info name) { return query<cl_uint>(kCall, cl.clGetDeviceInfo, id, name); };
  // cl_ulong and size_t alike: devices are 64-bit.
  const auto size = [&](cl_device_info name) { return query<int64_t>(kCall, cl.clGetDeviceInfo, id, name); };
  const auto sizes = [&](cl_device_info name) {
    return query_array<int64_t>(kCall, cl.clGetDeviceInfo, id, name);
  };

  DeviceProfile profile;
  profile.platform_name = query_text("clGetPlatformInfo", cl.clGetPlatformInfo, platform, CL_PLATFORM_NAME);
  profile.device_name = text(CL_DEVICE_NAME);
  profile.device_vendor = text(CL_DEVICE_VENDOR);
  profile.device_version = text(CL_DEVICE_VERSION);
  profile.driver_version = text(CL_DRIVER_VERSION);
  const int64_t type = size(CL_DEVICE_TYPE);
  profile.kind = (type & CL_DEVICE_TYPE_CPU) != 0   ? DeviceKind::Cpu
                 : (type & CL_DEVICE_TYPE_GPU) != 0 ? DeviceKind::Gpu
                                                    : DeviceKind::Other;
  profile.compute_units = word(CL_DEVICE_MAX_COMPUTE_UNITS);
  profile.max_work_group_size = size(CL_DEVICE_MAX_WORK_GROUP_SIZE);
  std::vector<int64_t> item_sizes = sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES);
  item_sizes.resize(3, 1);
  std::copy(item_sizes.begin(), item_sizes.end(), profile.max_work_item_sizes.begin());
  profile.local_mem_size = size(CL_DEVICE_LOCAL_MEM_SIZE);
  profile.dedicated_local_mem = word(CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL;
  profile.max_alloc = size(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  profile.global_mem = size(CL_DEVICE_GLOBAL_MEM_SIZE);
  profile.base_address_alignment_bits = word(CL_DEVICE_MEM_BASE_ADDR_ALIGN);
  if (word(CL_DEVICE_IMAGE_SUPPORT) != 0) {
    profile.image2d_max_width = size(CL_DEVICE_IMAGE2D_MAX_WIDTH);
    profile.image2d_max_height = size(CL_DEVICE_IMAGE2D_MAX_HEIGHT);
  }
  profile.max_parameter_size = size(CL_DEVICE_MAX_PARAMETER_SIZE);
  profile.max_constant_buffer = size(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
  profile.extensions = split_words(text(CL_DEVICE_EXTENSIONS));
  if (profile.has_extension("cl_intel_required_subgroup_size"))
    profile.subgroup_sizes = sizes(CL_DEVICE_SUB_GROUP_SIZES_INTEL);
  return {platform, id, std::move(profile), word(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
          (size(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0};
}

std::vector<Device> find_devices(const Driver& cl) {
  cl_uint count = 0;
  const cl_int status = cl.clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR) return {};
  check(status, "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) check(cl.clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");

  std::vector<Device> devices;
  std::exception_ptr failure;
  for (cl_platform_id platform : platforms) {
    // One broken driver must not hide the devices of another.
    try {
      const cl_int found = cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
      if (found == CL_DEVICE_NOT_FOUND || (found == CL_SUCCESS && count == 0)) continue;
      check(found, "clGetDeviceIDs");
      std::vector<cl_device_id> ids(count);
      check(cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr), "clGetDeviceIDs");
      for (cl_device_id id : ids) devices.push_back(describe(cl, platform, id));
    } catch (const DeviceError&) {
      failure = std::current_exception();
    }
  }
  if (devices.empty() && failure) std::rethrow_exception(failure);
  return devices;
}

/// Some builds of Khronos's loader cut this list at its colons in the environment itself. Child processes,
/// such as the tuner's workers, would then see only the first driver.
class KeepDriverList {
 public:
  KeepDriverList() {
    if (const char* list = std::getenv(kName)) list_ = list;
  }
  KeepDriverList(const KeepDriverList&) = delete;
  KeepDriverList& operator=(const KeepDriverList&) = delete;
  ~KeepDriverList() {
    if (const char* list = std::getenv(kName); list != nullptr && list_ != list)
      setenv(kName, list_.c_str(), 1);
  }

 private:
  static constexpr const char* kName = "OCL_ICD_FILENAMES";
  std::string list_;
};

Driver load() {
  const KeepDriverList keep;
  Driver cl;
  const auto use = [&](void* library) {
    if (find_functions(library, cl)) cl.devices = find_devices(cl);
    return !cl.devices.empty();
  };
  const auto open = [&](const char* name) {
    void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    return library != nullptr && use(library);
  };
  if (const char* chosen = std::getenv("TILEWRIGHT_OPENCL_LIBRARY"); chosen != nullptr && *chosen != '\0') {
    open(chosen);
  } else if (!use(RTLD_DEFAULT)) {  // An app's own contexts belong to the library that it has linked.
    std::ignore = std::any_of(kLibraries.begin(), kLibraries.end(), open);
  }
  return cl;
}

}  // namespace

// Devices are listed in here too, since some drivers' first calls are not safe from two threads.
const Driver& driver() {
  static const Driver* const loaded = new Driver(load());  // Never destroyed: sessions may be static.
  return *loaded;
}

std::string describe_failure(cl_int status, std::string_view call) {
  return fmt::format("{} failed with {} ({})", call, status_name(status), status);
}

void check(cl_int status, std::string_view call) {
  if (status != CL_SUCCESS) throw DeviceError("{}", describe_failure(status, call));
}

}  // namespace tilewright::opencl
