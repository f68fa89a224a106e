#include "runtime/opencl/program.hpp"

#include <cstdlib>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"

namespace tilewright::opencl {
namespace {

/// Part of every key, so that a new entry format never meets an old entry.
constexpr int kCacheVersion = 1;

/// OpenCL lets a division be 2.5 ulp off, which moves the Floor or Round of a quotient by a whole step.
const char* build_options(const Device& device) {
  const auto abilities = query<cl_device_fp_config>("clGetDeviceInfo", driver().clGetDeviceInfo, device.id,
                                                    CL_DEVICE_SINGLE_FP_CONFIG);
  return (abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0
             ? "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt"
             : "-cl-std=CL1.2";
}

std::string cache_key(const DeviceProfile& device, const char* options, const std::string& source) {
  return hash_of(bytes_of(fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}", kCacheVersion, device.platform_name,
                                      device.device_name, device.device_version, device.driver_version,
                                      device.compute_units, options, source)));
}

/// An entry is this checksum and then the binary. Drivers crash on damaged binaries, so they never see one.
std::string checksum(const std::filesystem::path& entry, std::string_view binary) {
  Hasher hasher;
  hasher.add(bytes_of(entry.filename().string()));
  hasher.add(bytes_of(binary));
  return hasher.digest();
}

void build(const Queue& queue, cl_program program) {
  const Driver& cl = driver();
  cl_device_id device = queue.device().id;
  const cl_int status =
      cl.clBuildProgram(program, 1, &device, build_options(queue.device()), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw DeviceError(
        "clBuildProgram failed with CL_BUILD_PROGRAM_FAILURE:\n{}",
        query_text("clGetProgramBuildInfo", cl.clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG));
  }
  check(status, "clBuildProgram");
}

/// Null if the entry is missing, damaged or refused by the driver.
Handle<cl_program> load_entry(const Queue& queue, const std::filesystem::path& entry) {
  try {
    const std::string contents = read_file(entry);
    if (contents.size() <= Hasher::kDigits) return nullptr;
    const std::string_view binary = std::string_view(contents).substr(Hasher::kDigits);
    if (!contents.starts_with(checksum(entry, binary))) return nullptr;
    const size_t size = binary.size();
    const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
    auto program = create("clCreateProgramWithBinary", driver().clCreateProgramWithBinary, queue.context(), 1,
                          &queue.device().id, &size, &data, nullptr);
    build(queue, program.get());
    return program;
  } catch (const Error&) {
    return nullptr;
  }
}

/// The program's binary for the queue's device. A caller's context may hold other devices too.
std::string binary_of(const Queue& queue, cl_program program) {
  constexpr std::string_view kCall = "clGetProgramInfo";
  const Driver& cl = driver();
  const auto devices = query_array<cl_device_id>(kCall, cl.clGetProgramInfo, program, CL_PROGRAM_DEVICES);
  const auto sizes = query_array<size_t>(kCall, cl.clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
  std::string binary;
  std::vector<char*> destinations(sizes.size());
  for (size_t index = 0; index < std::min(devices.size(), sizes.size()); ++index) {
    if (devices[index] != queue.device().id) continue;
    binary.resize(sizes[index]);
    destinations[index] = binary.data();
  }
  check(cl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, destinations.size() * sizeof(char*),
                            static_cast<void*>(destinations.data()), nullptr),
        kCall);
  return binary;
}

void store_entry(const Queue& queue, cl_program program, const std::filesystem::path& entry) {
  try {
    std::error_code ignored;
    std::filesystem::create_directories(entry.parent_path(), ignored);
    const std::string binary = binary_of(queue, program);
    if (!binary.empty()) write_file(entry, checksum(entry, binary) + binary);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next start builds the program again.
  }
}

}  // namespace

std::filesystem::path default_cache_folder(const DeviceProfile& device) {
  if (const char* folder = std::getenv("TILEWRIGHT_CACHE_DIR")) return folder;
  // PoCL has a cache of its own, and compiles every kernel a second time when asked for a binary.
  if (device.platform_name == "Portable Computing Language") return {};
  if (const char* folder = std::getenv("XDG_CACHE_HOME"); folder != nullptr && *folder != '\0')
    return std::filesystem::path(folder) / "tilewright";
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0')
    return std::filesystem::path(home) / ".cache" / "tilewright";
  return {};
}

Handle<cl_program> build_program(const Queue& queue, const std::string& source,
                                 const std::filesystem::path& cache_folder) {
  const auto entry =
      cache_folder / (cache_key(queue.device().profile, build_options(queue.device()), source) + ".bin");
  if (!cache_folder.empty()) {
    if (auto cached = load_entry(queue, entry)) return cached;
  }
  const char* text = source.c_str();
  auto program = create("clCreateProgramWithSource", driver().clCreateProgramWithSource, queue.context(), 1,
                        &text, nullptr);
  build(queue, program.get());
  if (!cache_folder.empty()) store_entry(queue, program.get(), entry);
  return program;
}

}  // namespace tilewright::opencl
