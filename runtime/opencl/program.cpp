#include "runtime/opencl/program.hpp"

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "runtime/build_error.hpp"
#include "runtime/dot_units.hpp"
#include "runtime/source_marks.hpp"

namespace tilewright::opencl {
namespace {

/// Part of every key, so that a new entry format never meets an old entry.
constexpr int kCacheVersion = 1;

/// OpenCL lets a division be 2.5 ulp off, which moves the Floor or Round of a quotient by a whole step.
std::string build_options(const Device& device, const std::string& source) {
  const bool is_opencl3 = source.find(fmt::format("EXTENSION {} ", kKhronosDot.macro)) != std::string::npos;
  std::string options = fmt::format("-cl-std=CL{}{}", is_opencl3 ? "3.0" : "1.2",
                                    device.rounds_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  if (const size_t line = source.find(kRegistersLine);
      line != std::string::npos && device.profile.has_extension("cl_nv_compiler_options"))
    options += fmt::format(" -cl-nv-maxrregcount={}",
                           std::strtol(&source[line + kRegistersLine.size()], nullptr, 10));
  return options;
}

std::string cache_key(const Device& device, const std::string& source) {
  const DeviceProfile& profile = device.profile;
  return hash_of(bytes_of(fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}", kCacheVersion, profile.platform_name,
                                      profile.device_name, profile.device_version, profile.driver_version,
                                      profile.compute_units, build_options(device, source), source)));
}

void build(const Queue& queue, cl_program program, const std::string& source) {
  const Driver& cl = driver();
  cl_device_id device = queue.device().id;
  const cl_int status =
      cl.clBuildProgram(program, 1, &device, build_options(queue.device(), source).c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return;
  std::string log;
  try {
    log =
        query_text("clGetProgramBuildInfo", cl.clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG);
  } catch (const DeviceError& error) {
    log = error.what();
  }
  log.erase(log.find_last_not_of(" \n") + 1);
  throw BuildError(describe_failure(status, "clBuildProgram") + (log.empty() ? "" : ":\n" + log), {});
}

/// Null if the driver refuses it.
Handle<cl_program> load_binary(const Queue& queue, const std::string& binary, const std::string& source) {
  try {
    const size_t size = binary.size();
    const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
    auto program = create("clCreateProgramWithBinary", driver().clCreateProgramWithBinary, queue.context(), 1,
                          &queue.device().id, &size, &data, nullptr);
    build(queue, program.get(), source);
    return program;
  } catch (const DeviceError&) {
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

}  // namespace

bool is_cached(const Device& device, const std::string& source, const ProgramCache& cache) {
  return cache.has(cache_key(device, source));
}

Handle<cl_program> build_program(const Queue& queue, const std::string& source, ProgramCache& cache) {
  const std::string key = cache_key(queue.device(), source);
  if (const auto binary = cache.find(key)) {
    if (auto cached = load_binary(queue, *binary, source)) return cached;
  }
  const char* text = source.c_str();
  auto program = create("clCreateProgramWithSource", driver().clCreateProgramWithSource, queue.context(), 1,
                        &text, nullptr);
  build(queue, program.get(), source);
  try {
    if (cache.is_enabled()) cache.store(key, binary_of(queue, program.get()));
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the next start builds the program again.
  }
  return program;
}

}  // namespace tilewright::opencl
