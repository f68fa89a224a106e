// An OpenCL layer that misbehaves as drivers do. Name it in OPENCL_LAYERS, and choose the fault with:
//
//   FAULT_CALL=name          that call fails, from its FAULT_AFTER-th use on (counting from 0)
//   FAULT_FIND, FAULT_PUT    one word of each program's source is replaced by another of equal length
//   FAULT_GROUP_LIMIT=n      built kernels take work-groups of at most n
//   FAULT_QUEUE_LIMIT=n      a launch fails when n have not been waited for
//   FAULT_SKIP_LAUNCHES=1    launches succeed and do nothing
//   FAULT_ZERO_TIMER=1       event times read zero
//   FAULT_LOG=path           the number of work-items of each launch is appended to this file
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch layer;
static const cl_icd_dispatch* next;
static atomic_long uses, launched, waited_for;
// Each launch that has an event, by its number. Tests make fewer than this.
enum { kTracked = 65536 };
static cl_event events[kTracked];

static long setting(const char* name) {
  const char* value = getenv(name);
  return value ? strtol(value, NULL, 10) : 0;
}

static int fails(const char* call) {
  const char* chosen = getenv("FAULT_CALL");
  return chosen && strcmp(chosen, call) == 0 && uses++ >= setting("FAULT_AFTER");
}

#define WRAP_STATUS(name, parameters, arguments) \
  static cl_int wrap_##name parameters { return fails(#name) ? CL_OUT_OF_RESOURCES : next->name arguments; }
#define WRAP_OBJECT(type, name, parameters, arguments) \
  static type wrap_##name parameters {                 \
    if (!fails(#name)) return next->name arguments;    \
    *status = CL_OUT_OF_RESOURCES;                     \
    return NULL;                                       \
  }

WRAP_OBJECT(cl_context, clCreateContext,
            (const cl_context_properties* a, cl_uint b, const cl_device_id* c,
             void (*d)(const char*, const void*, size_t, void*), void* e, cl_int* status),
            (a, b, c, d, e, status))
WRAP_OBJECT(cl_command_queue, clCreateCommandQueue,
            (cl_context a, cl_device_id b, cl_command_queue_properties c, cl_int* status), (a, b, c, status))
WRAP_OBJECT(cl_mem, clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void* d, cl_int* status),
            (a, b, c, d, status))
WRAP_OBJECT(cl_kernel, clCreateKernel, (cl_program a, const char* b, cl_int* status), (a, b, status))
WRAP_STATUS(clBuildProgram,
            (cl_program a, cl_uint b, const cl_device_id* c, const char* d, void (*e)(cl_program, void*),
             void* f),
            (a, b, c, d, e, f))
WRAP_STATUS(clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void* d), (a, b, c, d))
WRAP_STATUS(clEnqueueReadBuffer,
            (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, void* f, cl_uint g,
             const cl_event* h, cl_event* i),
            (a, b, c, d, e, f, g, h, i))
WRAP_STATUS(clEnqueueWriteBuffer,
            (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, const void* f, cl_uint g,
             const cl_event* h, cl_event* i),
            (a, b, c, d, e, f, g, h, i))

static cl_program wrap_clCreateProgramWithSource(cl_context context, cl_uint count, const char** sources,
                                                 const size_t* lengths, cl_int* status) {
  const char *find = getenv("FAULT_FIND"), *put = getenv("FAULT_PUT");
  if (!find || !put) return next->clCreateProgramWithSource(context, count, sources, lengths, status);
  char* source = strdup(sources[0]);
  const size_t length = strlen(find);
  for (char* at = strstr(source, find); at; at = strstr(at + length, find)) memcpy(at, put, length);
  const char* altered = source;
  cl_program program = next->clCreateProgramWithSource(context, 1, &altered, NULL, status);
  free(source);
  return program;
}

static cl_int wrap_clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                            cl_kernel_work_group_info name, size_t size, void* value,
                                            size_t* written) {
  const cl_int status = next->clGetKernelWorkGroupInfo(kernel, device, name, size, value, written);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && value && setting("FAULT_GROUP_LIMIT"))
    *(size_t*)value = setting("FAULT_GROUP_LIMIT");
  return status;
}

static cl_int wrap_clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void* value,
                                           size_t* written) {
  const cl_int status = next->clGetEventProfilingInfo(event, name, size, value, written);
  if (value && setting("FAULT_ZERO_TIMER")) *(cl_ulong*)value = 0;
  return status;
}

static cl_int wrap_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                          const size_t* offset, const size_t* global, const size_t* local,
                                          cl_uint waits, const cl_event* wait_list, cl_event* event) {
  const long limit = setting("FAULT_QUEUE_LIMIT");
  if (fails("clEnqueueNDRangeKernel") || (limit && launched - waited_for >= limit))
    return CL_OUT_OF_RESOURCES;
  if (setting("FAULT_SKIP_LAUNCHES"))
    return next->clEnqueueMarkerWithWaitList(queue, waits, wait_list, event);
  const char* path = getenv("FAULT_LOG");
  FILE* log = path ? fopen(path, "a") : NULL;
  if (log && (fprintf(log, "%zu\n", global[0] * global[1] * global[2]) < 0 || fclose(log) != 0)) abort();
  const cl_int status =
      next->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, waits, wait_list, event);
  events[launched++ % kTracked] = event ? *event : NULL;
  return status;
}

static cl_int wrap_clWaitForEvents(cl_uint count, const cl_event* list) {
  for (long launch = waited_for; launch < launched; ++launch) {
    if (events[launch % kTracked] == list[0]) waited_for = launch + 1;
  }
  return next->clWaitForEvents(count, list);
}

static cl_int wrap_clFinish(cl_command_queue queue) {
  waited_for = launched;
  const cl_int status = next->clFinish(queue);
  return fails("clFinish") ? CL_OUT_OF_RESOURCES : status;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                      size_t* param_value_size_ret) {
  if (param_name != CL_LAYER_API_VERSION || (param_value && param_value_size < sizeof(cl_layer_api_version)))
    return CL_INVALID_VALUE;
  if (param_value) *(cl_layer_api_version*)param_value = CL_LAYER_API_VERSION_100;
  if (param_value_size_ret) *param_value_size_ret = sizeof(cl_layer_api_version);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch, cl_uint* num_entries_ret,
                   const cl_icd_dispatch** layer_dispatch_ret) {
  next = target_dispatch;
#define INSTALL(name) layer.name = wrap_##name
  INSTALL(clBuildProgram);
  INSTALL(clCreateBuffer);
  INSTALL(clCreateCommandQueue);
  INSTALL(clCreateContext);
  INSTALL(clCreateKernel);
  INSTALL(clCreateProgramWithSource);
  INSTALL(clEnqueueNDRangeKernel);
  INSTALL(clEnqueueReadBuffer);
  INSTALL(clEnqueueWriteBuffer);
  INSTALL(clFinish);
  INSTALL(clGetEventProfilingInfo);
  INSTALL(clGetKernelWorkGroupInfo);
  INSTALL(clSetKernelArg);
  INSTALL(clWaitForEvents);
  *layer_dispatch_ret = &layer;
  *num_entries_ret = num_entries;
  return CL_SUCCESS;
}
