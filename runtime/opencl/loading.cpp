// Finds the OpenCL library and its devices, or else why there are none.
#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "runtime/host.hpp"
#include "runtime/opencl/driver.hpp"

// It must follow driver.hpp, which sets the version.
#include <CL/cl_ext.h>

namespace tilewright::opencl {
namespace {

/// The ICD loader, then the vendors' libraries on Android, where many phones have no loader.
constexpr std::array kLibraries = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libGLES_mali.so",
    "libmali.so",
    "libOpenCL-pixel.so",
    "libOpenCL-car.so",
    "libPVROCL.so",
    "/vendor/lib64/libOpenCL.so",
    "/vendor/lib64/egl/libGLES_mali.so",
    "/vendor/lib64/libGLES_mali.so",
    "/vendor/lib64/egl/libmali.so",
    "/vendor/lib64/libmali.so",
};

bool find_functions(void* library, Driver& cl) {
  // The library of Pixel phones and of cars must be switched on, and then hands out the functions itself.
  const auto enable = reinterpret_cast<void (*)()>(dlsym(library, "enableOpenCL"));
  const auto hand_out = reinterpret_cast<void* (*)(const char*)>(dlsym(library, "loadOpenCLPointer"));
  if (enable != nullptr) enable();
  const auto find = [&](const char* name) {
    return hand_out != nullptr ? hand_out(name) : dlsym(library, name);
  };
  bool complete = true;
#define TILEWRIGHT_FIND(name)                                 \
  cl.name = reinterpret_cast<decltype(cl.name)>(find(#name)); \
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
  if (profile.has_extension("cl_nv_device_attribute_query"))
    profile.compute_capability = word(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
  return {platform, id, std::move(profile), word(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
          (size(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0};
}

/// The ICD loader passes over a driver that it cannot load without a word, so each is tried again here.
void explain_missing_platforms(std::vector<std::string>& troubles) {
  const char* chosen = std::getenv("OCL_ICD_VENDORS");
  const std::filesystem::path vendors = chosen != nullptr && *chosen != '\0' ? chosen : "/etc/OpenCL/vendors";
  std::vector<std::filesystem::path> entries = {vendors};
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(vendors, failure), end; !failure && entry != end;
       entry.increment(failure))
    entries.push_back(entry->path());
  for (const std::filesystem::path& entry : entries) {
    std::string library = entry.filename().string().find(".so") != std::string::npos ? entry.string() : "";
    if (entry.extension() == ".icd") std::ifstream(entry) >> library;
    if (!library.empty() && dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr)
      troubles.push_back(
          fmt::format("the driver that {} names fails to load: {}", entry.string(), dlerror()));
  }
}

/// PoCL offers no device if it cannot write its cache.
std::string explain_empty_platform(const std::string& name) {
  std::string trouble = fmt::format("the driver \"{}\" is installed, but offers no device", name);
  if (name != "Portable Computing Language") return trouble;
  for (const char* variable : {"POCL_CACHE_DIR", "XDG_CACHE_HOME", "HOME"}) {
    if (const char* folder = std::getenv(variable); folder != nullptr && *folder != '\0')
      return fmt::format(
          "{}, as when it cannot write its cache under {}={}: if that folder is read-only, set "
          "POCL_CACHE_DIR to one that is not",
          trouble, variable, folder);
  }
  return trouble;
}

std::vector<Device> find_devices(Driver& cl) {
  cl_uint count = 0;
  const cl_int status = cl.clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR) {
    explain_missing_platforms(cl.troubles);
    return {};
  }
  check(status, "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) check(cl.clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");

  std::vector<Device> devices;
  std::exception_ptr failure;
  for (cl_platform_id platform : platforms) {
    // One broken driver must not hide the devices of another.
    try {
      const cl_int found = cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
      if (found == CL_DEVICE_NOT_FOUND || (found == CL_SUCCESS && count == 0)) {
        cl.troubles.push_back(explain_empty_platform(
            query_text("clGetPlatformInfo", cl.clGetPlatformInfo, platform, CL_PLATFORM_NAME)));
        continue;
      }
      check(found, "clGetDeviceIDs");
      std::vector<cl_device_id> ids(count);
      check(cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr), "clGetDeviceIDs");
      for (cl_device_id id : ids) devices.push_back(describe(cl, platform, id));
    } catch (const DeviceError&) {
      failure = std::current_exception();
    }
  }
  if (devices.empty() && failure) std::rethrow_exception(failure);
  if (devices.empty()) explain_missing_platforms(cl.troubles);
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

/// A driver with LLVM in it, such as PoCL, takes over most signals as it starts. A JVM needs its own handlers
/// for ordinary work, and would crash.
class KeepSignalHandlers {
 public:
  KeepSignalHandlers() {
    for (int signal = 1; signal < kSignals; ++signal) sigaction(signal, nullptr, &actions_[signal]);
  }
  KeepSignalHandlers(const KeepSignalHandlers&) = delete;
  KeepSignalHandlers& operator=(const KeepSignalHandlers&) = delete;
  ~KeepSignalHandlers() {
    for (int signal = 1; signal < kSignals; ++signal) {
      if (actions_[signal].sa_handler != SIG_DFL) sigaction(signal, &actions_[signal], nullptr);
    }
  }

 private:
  static constexpr int kSignals = 32;
  std::array<struct sigaction, kSignals> actions_{};
};

/// Whether the loader's complaint is that this library itself does not exist, in glibc's words or in
/// Android's.
bool is_absent(const std::string& library, const std::string& reason) {
  return reason.starts_with(library + ": cannot open shared object file: No such") ||
         reason.ends_with("\"" + library + "\" not found");
}

Driver load() {
  const KeepDriverList list;
  const KeepSignalHandlers handlers;
  Driver cl;
  const auto use = [&](void* library) {
    if (find_functions(library, cl)) cl.devices = find_devices(cl);
    return !cl.devices.empty();
  };
  const char* chosen = std::getenv("TILEWRIGHT_OPENCL_LIBRARY");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  const auto open = [&](const char* name) {
    const std::string subject = is_chosen ? fmt::format("TILEWRIGHT_OPENCL_LIBRARY={}", name) : name;
    void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr && !find_functions(library, cl))
      cl.troubles.push_back(subject + " lacks some functions of OpenCL 1.2");
    if (library != nullptr) return use(library);
    // Most of the usual names are simply not there.
    if (const std::string reason = dlerror(); is_chosen || !is_absent(name, reason))
      cl.troubles.push_back(fmt::format("{} fails to load: {}", subject, reason));
    return false;
  };
  if (is_chosen) {
    open(chosen);
  } else if (!use(RTLD_DEFAULT)) {  // An app's own contexts belong to the library that it has linked.
    std::ignore = std::any_of(kLibraries.begin(), kLibraries.end(), open);
  }
  if (cl.devices.empty() && host_platform().ends_with("android"))
    cl.troubles.emplace_back(
        "an app sees only the OpenCL libraries that its manifest names in <uses-native-library>");
  // Several names may lead to one library.
  std::ranges::sort(cl.troubles);
  cl.troubles.erase(std::unique(cl.troubles.begin(), cl.troubles.end()), cl.troubles.end());
  return cl;
}

}  // namespace

// Devices are listed in here too, since some drivers' first calls are not safe from two threads.
const Driver& driver() {
  static const Driver* const loaded = new Driver(load());  // Never destroyed: sessions may be static.
  return *loaded;
}

void refuse_after_fork() {
  if (driver().loaded_in.has_forked())
    throw DeviceError("OpenCL was started before this process was forked, and cannot be used in it: {}",
                      kUseSpawn);
}

}  // namespace tilewright::opencl
