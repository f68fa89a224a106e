// The OpenCL library, opened at run time so that programs start without one.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/device.hpp"
#include "runtime/fork.hpp"

namespace tilewright::opencl {

// clang-format off
#define TILEWRIGHT_OPENCL_FUNCTIONS(X)                                                                     \
  X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext) X(clCreateImage)          \
  X(clCreateKernel) X(clCreateProgramWithBinary) X(clCreateProgramWithSource) X(clCreateSubBuffer)         \
  X(clEnqueueFillBuffer) X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer) X(clEnqueueReadImage)            \
  X(clEnqueueWriteBuffer) X(clEnqueueWriteImage) X(clFinish) X(clFlush) X(clGetCommandQueueInfo)           \
  X(clGetContextInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clGetEventProfilingInfo)                      \
  X(clGetExtensionFunctionAddressForPlatform) X(clGetKernelWorkGroupInfo) X(clGetMemObjectInfo)            \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetProgramBuildInfo) X(clGetProgramInfo)                    \
  X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseEvent) X(clReleaseKernel) X(clReleaseMemObject)  \
  X(clReleaseProgram) X(clRetainCommandQueue) X(clRetainContext) X(clRetainMemObject) X(clSetKernelArg)    \
  X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) X(clWaitForEvents)
// clang-format on

struct Device {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  DeviceProfile profile;
  /// True for phones' and integrated GPUs, which share the host's memory.
  bool integrated = false;
  /// Whether it can be asked for correctly rounded division.
  bool rounds_division = false;
};

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define TILEWRIGHT_DECLARE(name) decltype(&::name) name = nullptr;
  TILEWRIGHT_OPENCL_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE

  /// Empty where no library was found, and then no function may be called.
  std::vector<Device> devices;
  /// Why there are none, where more is known than that no driver is installed.
  std::vector<std::string> troubles;
  ProcessMark loaded_in;
};

/// Loaded on first use and constant from then on. The library stays open: drivers do not survive unloading.
const Driver& driver();

/// Throws a DeviceError in the child of a process that had loaded the driver, where its calls would never
/// return.
void refuse_after_fork();

/// Such as "clFinish failed with CL_OUT_OF_RESOURCES (-5)".
std::string describe_failure(cl_int status, std::string_view call);

/// Throws a DeviceError that names the call and the status, unless that is CL_SUCCESS.
void check(cl_int status, std::string_view call);

struct Release {
  void operator()(cl_context context) const { driver().clReleaseContext(context); }
  void operator()(cl_command_queue queue) const { driver().clReleaseCommandQueue(queue); }
  void operator()(cl_mem memory) const { driver().clReleaseMemObject(memory); }
  void operator()(cl_program program) const { driver().clReleaseProgram(program); }
  void operator()(cl_kernel kernel) const { driver().clReleaseKernel(kernel); }
  void operator()(cl_event event) const { driver().clReleaseEvent(event); }
};

/// Owns one reference to an OpenCL object, as in Handle<cl_mem>.
template <typename Object>
using Handle = std::unique_ptr<std::remove_pointer_t<Object>, Release>;

/// Calls a function that returns a new object, and gives its status in its last argument.
template <typename Function, typename... Args>
auto create(std::string_view call, Function function, Args... args) {
  cl_int status = CL_SUCCESS;
  Handle<decltype(function(args..., &status))> handle(function(args..., &status));
  check(status, call);
  return handle;
}

/// Calls a clGet...Info function for a value of fixed size.
template <typename Value, typename Function, typename... Args>
Value query(std::string_view call, Function function, Args... args) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression,bugprone-multi-level-implicit-pointer-conversion): handles.
  check(function(args..., sizeof(Value), &value, nullptr), call);
  return value;
}

/// Calls a clGet...Info function for an array.
template <typename Value, typename Function, typename... Args>
std::vector<Value> query_array(std::string_view call, Function function, Args... args) {
  size_t bytes = 0;
  check(function(args..., 0, nullptr, &bytes), call);
  std::vector<Value> values((bytes + sizeof(Value) - 1) / sizeof(Value));
  if (bytes > 0) check(function(args..., bytes, static_cast<void*>(values.data()), nullptr), call);
  return values;
}

/// Calls a clGet...Info function for a string.
template <typename Function, typename... Args>
std::string query_text(std::string_view call, Function function, Args... args) {
  std::vector<char> text = query_array<char>(call, function, args...);
  text.push_back('\0');
  return text.data();
}

}  // namespace tilewright::opencl
