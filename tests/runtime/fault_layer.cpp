#include "fault_layer.hpp"

// The layer interface needs the newest declarations, and the runtime's header then finds them included.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>
#undef CL_TARGET_OPENCL_VERSION

#include <algorithm>
#include <csignal>
#include <deque>
#include <fstream>
#include <set>
#include <tuple>

#include "runtime/opencl/driver.hpp"

namespace tilewright {
namespace {

struct Layer : FaultLayer {
  cl_icd_dispatch own{};
  const cl_icd_dispatch* next = nullptr;
  /// Of programs that were made from source, and of their kernels.
  std::map<const void*, std::string> sources;
  /// The event, or null, of each launch that has not been waited for.
  std::map<cl_command_queue, std::deque<cl_event>> in_flight;
  std::set<cl_event> aborted;
};

/// Never destroyed, as the driver may be called until the process ends.
Layer& layer = *new Layer;

Faults faults_from_environment() {
  const auto text = [](const char* name) { return std::string(std::getenv(name) ? std::getenv(name) : ""); };
  const auto number = [&](const char* name, int64_t usual = 0) {
    return text(name).empty() ? usual : std::stol(text(name));
  };
  return {text("FAULT_CALL"),          number("FAULT_FIRST"),      number("FAULT_COUNT", INT64_MAX),
          text("FAULT_FIND"),          text("FAULT_PUT"),          number("FAULT_GROUP_LIMIT"),
          number("FAULT_QUEUE_LIMIT"), text("FAULT_SKIP"),         text("FAULT_ABORT"),
          text("FAULT_CRASH"),         number("FAULT_ZERO_TIMER"), text("FAULT_LOG"),
          text("FAULT_SPILL")};
}

// What the calls do when they are not chosen to fail. The layer's mutex is held.

template <auto kEntry, typename... Args>
auto perform(Args... args) {
  return (layer.next->*kEntry)(args...);
}

template <>
auto perform<&cl_icd_dispatch::clCreateProgramWithSource>(cl_context context, cl_uint /*count*/,
                                                          const char** sources, const size_t* /*lengths*/,
                                                          cl_int* status) {
  const Faults& faults = layer.faults;
  std::string source = sources[0];
  for (size_t at = 0; !faults.find.empty() && (at = source.find(faults.find, at)) != std::string::npos;
       at += faults.put.size()) {
    source.replace(at, faults.find.size(), faults.put);
  }
  const char* altered = source.c_str();
  cl_program program = layer.next->clCreateProgramWithSource(context, 1, &altered, nullptr, status);
  layer.sources[program] = source;
  return program;
}

template <>
auto perform<&cl_icd_dispatch::clCreateKernel>(cl_program program, const char* name, cl_int* status) {
  cl_kernel kernel = layer.next->clCreateKernel(program, name, status);
  layer.sources[kernel] = layer.sources[program];
  return kernel;
}

template <>
auto perform<&cl_icd_dispatch::clGetKernelWorkGroupInfo>(cl_kernel kernel, cl_device_id device, cl_uint name,
                                                         size_t size, void* value, size_t* written) {
  const cl_int status = layer.next->clGetKernelWorkGroupInfo(kernel, device, name, size, value, written);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && layer.faults.group_limit > 0)
    *static_cast<size_t*>(value) = layer.faults.group_limit;
  if (name == CL_KERNEL_PRIVATE_MEM_SIZE && !layer.faults.spill.empty())
    *static_cast<cl_ulong*>(value) =
        layer.sources[kernel].find(layer.faults.spill) != std::string::npos ? 64 : 0;
  return status;
}

template <>
auto perform<&cl_icd_dispatch::clGetDeviceInfo>(cl_device_id device, cl_uint name, size_t size, void* value,
                                                size_t* written) {
  const cl_int status = layer.next->clGetDeviceInfo(device, name, size, value, written);
  if (name == CL_DEVICE_TYPE && value != nullptr && !layer.faults.spill.empty())
    *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
  return status;
}

template <>
auto perform<&cl_icd_dispatch::clGetEventProfilingInfo>(cl_event event, cl_uint name, size_t size,
                                                        void* value, size_t* written) {
  const cl_int status = layer.next->clGetEventProfilingInfo(event, name, size, value, written);
  if (layer.faults.zero_timer != 0) *static_cast<cl_ulong*>(value) = 0;
  return status;
}

template <>
auto perform<&cl_icd_dispatch::clEnqueueNDRangeKernel>(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                                       const size_t* offset, const size_t* global,
                                                       const size_t* local, cl_uint waits,
                                                       const cl_event* wait_list, cl_event* event) {
  const Faults& faults = layer.faults;
  const auto is_chosen = [&](const std::string& word) {
    return !word.empty() && layer.sources[kernel].find(word) != std::string::npos;
  };
  if (faults.queue_limit > 0 && std::ssize(layer.in_flight[queue]) >= faults.queue_limit)
    return CL_OUT_OF_RESOURCES;
  if (faults.group_limit > 0 && local[0] * local[1] * local[2] > faults.group_limit)
    return CL_INVALID_WORK_GROUP_SIZE;
  if (is_chosen(faults.crash)) std::ignore = std::raise(SIGKILL);
  if (!faults.log.empty())
    std::ofstream(faults.log, std::ios::app) << global[0] * global[1] * global[2] << '\n';
  const cl_int status = is_chosen(faults.skip) || is_chosen(faults.abort)
                            ? layer.next->clEnqueueMarkerWithWaitList(queue, waits, wait_list, event)
                            : layer.next->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local,
                                                                 waits, wait_list, event);
  if (status != CL_SUCCESS) return status;
  layer.in_flight[queue].push_back(event != nullptr ? *event : nullptr);
  if (event == nullptr) return status;
  ++layer.references[*event];
  if (is_chosen(faults.abort)) layer.aborted.insert(*event);
  return status;
}

template <>
auto perform<&cl_icd_dispatch::clWaitForEvents>(cl_uint count, const cl_event* list) {
  for (auto& [queue, events] : layer.in_flight) {
    const auto last = std::find_first_of(events.rbegin(), events.rend(), list, list + count);
    events.erase(events.begin(), last.base());
  }
  const cl_int status = layer.next->clWaitForEvents(count, list);
  const bool has_aborted =
      std::any_of(list, list + count, [](cl_event event) { return layer.aborted.contains(event); });
  return has_aborted ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : status;
}

template <>
auto perform<&cl_icd_dispatch::clFinish>(cl_command_queue queue) {
  layer.in_flight.erase(queue);
  return layer.next->clFinish(queue);
}

template <typename Type>
constexpr bool kIsCounted = std::is_same_v<Type, cl_context> || std::is_same_v<Type, cl_command_queue> ||
                            std::is_same_v<Type, cl_mem> || std::is_same_v<Type, cl_program> ||
                            std::is_same_v<Type, cl_kernel> || std::is_same_v<Type, cl_event>;

void count_reference(std::string_view call, const void* object) {
  if (call.starts_with("clRetain")) ++layer.references[object];
  if (!call.starts_with("clRelease") || --layer.references[object] > 0) return;
  layer.references.erase(object);
  layer.sources.erase(object);
  std::erase_if(layer.aborted, [&](cl_event event) { return event == object; });
}

template <auto kEntry, typename Result, typename... Args>
Result intercept(std::string_view call, Args... args) {
  const std::scoped_lock lock(layer.mutex);
  const auto note = [&]<typename Type>(Type argument) {
    if constexpr (kIsCounted<Type>) {
      if (!layer.references.contains(argument)) ++layer.stale_uses;
      count_reference(call, argument);
    }
  };
  const int64_t use = layer.uses[std::string(call)]++ - layer.faults.first;
  const bool fails = call == layer.faults.call && use >= 0 && use < layer.faults.count;
  // No program could make up for a release or a last wait that did nothing, so these work and then complain.
  if (!fails || call.starts_with("clRelease") || call == "clFinish") {
    (note(args), ...);
    const Result result = perform<kEntry>(args...);
    if constexpr (kIsCounted<Result>) {
      if (result != nullptr) ++layer.references[result];
    }
    if (!fails) return result;
  }
  if constexpr (std::is_same_v<std::tuple_element_t<sizeof...(Args) - 1, std::tuple<Args...>>, cl_int*>)
    *std::get<sizeof...(Args) - 1>(std::tuple(args...)) = CL_OUT_OF_RESOURCES;
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return CL_OUT_OF_RESOURCES;
  }
}

template <auto kEntry, typename Result, typename... Args>
void install(Result (*&entry)(Args...), std::string_view call) {
  static const std::string_view name = call;
  entry = [](Args... args) { return intercept<kEntry, Result>(name, args...); };
}

}  // namespace
}  // namespace tilewright

tilewright::FaultLayer& fault_layer() { return tilewright::layer; }

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                      size_t* param_value_size_ret) {
  if (param_name != CL_LAYER_API_VERSION ||
      (param_value != nullptr && param_value_size < sizeof(cl_layer_api_version)))
    return CL_INVALID_VALUE;
  if (param_value != nullptr) *static_cast<cl_layer_api_version*>(param_value) = CL_LAYER_API_VERSION_100;
  if (param_value_size_ret != nullptr) *param_value_size_ret = sizeof(cl_layer_api_version);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch, cl_uint* num_entries_ret,
                   const cl_icd_dispatch** layer_dispatch_ret) {
  using tilewright::layer;
  layer.is_installed = true;
  layer.next = target_dispatch;
  layer.faults = tilewright::faults_from_environment();
  // The runtime's own list, so that a call which it starts to use is covered too.
#define TILEWRIGHT_INSTALL(name) tilewright::install<&cl_icd_dispatch::name>(layer.own.name, #name);
  TILEWRIGHT_OPENCL_FUNCTIONS(TILEWRIGHT_INSTALL)
  *layer_dispatch_ret = &layer.own;
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof(layer.own) / sizeof(void*));
  return CL_SUCCESS;
}
