#include "runtime/opencl/queue.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.hpp"

namespace tilewright::opencl {
namespace {

constexpr std::array<size_t, 3> kOrigin = {0, 0, 0};

template <typename Value>
Value queue_info(cl_command_queue queue, cl_command_queue_info name) {
  return query<Value>("clGetCommandQueueInfo", driver().clGetCommandQueueInfo, queue, name);
}

}  // namespace

Queue::Queue(const Device& device) : Queue(device, nullptr, nullptr) {}

Queue::Queue(const Device& device, cl_context context, cl_command_queue queue) : device_(device) {
  if (queue != nullptr) {
    auto* const owner = queue_info<cl_context>(queue, CL_QUEUE_CONTEXT);
    if (context != nullptr && context != owner)
      throw InputError("the OpenCL queue belongs to another context than the one given");
    const auto properties = queue_info<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES);
    if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
      throw InputError("the OpenCL queue runs out of order; expected an in-order queue");
    context = owner;
    check(cl_.clRetainCommandQueue(queue), "clRetainCommandQueue");
    queue_.reset(queue);
  }
  if (context != nullptr) {
    check(cl_.clRetainContext(context), "clRetainContext");
    context_ = Handle<cl_context>(context);
  } else {
    const std::array<cl_context_properties, 3> properties = {
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(device.platform), 0};
    context_ =
        create("clCreateContext", cl_.clCreateContext, properties.data(), 1, &device.id, nullptr, nullptr);
  }
  if (!queue_)
    queue_ = create("clCreateCommandQueue", cl_.clCreateCommandQueue, context_.get(), device.id, 0);
}

Queue::~Queue() { abandon(); }

const Device& Queue::device_of(cl_context context, cl_command_queue queue) {
  const Driver& cl = driver();
  if (cl.devices.empty()) throw DeviceError("no OpenCL device was found for the given context or queue");
  auto* const id = queue != nullptr ? queue_info<cl_device_id>(queue, CL_QUEUE_DEVICE)
                                    : query_array<cl_device_id>("clGetContextInfo", cl.clGetContextInfo,
                                                                context, CL_CONTEXT_DEVICES)
                                          .at(0);
  for (const Device& device : cl.devices) {
    if (device.id == id) return device;
  }
  throw InputError("the given OpenCL context or queue is on a device that the driver does not list");
}

Handle<cl_mem> Queue::create_buffer(size_t bytes, cl_mem_flags host_flags, void* host) const {
  return create("clCreateBuffer", cl_.clCreateBuffer, context(), CL_MEM_READ_WRITE | host_flags, bytes, host);
}

Handle<cl_mem> Queue::create_image(DType dtype, Region region) const {
  const cl_image_format format{CL_RGBA, cl_channel_type(dtype == DType::Float16 ? CL_HALF_FLOAT : CL_FLOAT)};
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE2D;
  description.image_width = region.width;
  description.image_height = region.height;
  return create("clCreateImage", cl_.clCreateImage, context(), CL_MEM_READ_WRITE, &format, &description,
                nullptr);
}

cl_mem_flags Queue::sharing_of(cl_mem buffer) const {
  if (!device_.integrated) return 0;
  return query<cl_mem_flags>("clGetMemObjectInfo", cl_.clGetMemObjectInfo, buffer, CL_MEM_FLAGS) &
         (CL_MEM_ALLOC_HOST_PTR | CL_MEM_USE_HOST_PTR);
}

void Queue::while_mapped(cl_mem buffer, cl_map_flags flags, size_t offset, size_t size,
                         const std::function<void(void*)>& use) {
  cl_int status = CL_SUCCESS;
  void* const mapped =
      cl_.clEnqueueMapBuffer(current(), buffer, CL_TRUE, flags, offset, size, 0, nullptr, nullptr, &status);
  check(status, "clEnqueueMapBuffer");
  use(mapped);
  check(cl_.clEnqueueUnmapMemObject(current(), buffer, mapped, 0, nullptr, nullptr),
        "clEnqueueUnmapMemObject");
}

// Mapping the caller's own memory could overwrite it with the device's older bytes. OpenCL's way to hand it
// over is a write from where it already lies, which copies nothing where the device uses it in place.
void Queue::write(cl_mem buffer, size_t offset, std::span<const std::byte> bytes, bool wait) {
  if (bytes.empty()) return;
  if (sharing_of(buffer) == CL_MEM_ALLOC_HOST_PTR) {
    return while_mapped(buffer, CL_MAP_WRITE_INVALIDATE_REGION, offset, bytes.size(),
                        [&](void* mapped) { std::memcpy(mapped, bytes.data(), bytes.size()); });
  }
  check(cl_.clEnqueueWriteBuffer(current(), buffer, wait ? CL_TRUE : CL_FALSE, offset, bytes.size(),
                                 bytes.data(), 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
}

void Queue::read(cl_mem buffer, size_t offset, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  if (sharing_of(buffer) != 0) {
    return while_mapped(buffer, CL_MAP_READ, offset, bytes.size(), [&](void* mapped) {
      if (mapped != bytes.data()) std::memmove(bytes.data(), mapped, bytes.size());
    });
  }
  check(cl_.clEnqueueReadBuffer(current(), buffer, CL_TRUE, offset, bytes.size(), bytes.data(), 0, nullptr,
                                nullptr),
        "clEnqueueReadBuffer");
}

void Queue::fill(cl_mem buffer, size_t bytes, uint32_t word) {
  check(cl_.clEnqueueFillBuffer(current(), buffer, &word, sizeof(word), 0, bytes, 0, nullptr, nullptr),
        "clEnqueueFillBuffer");
}

void Queue::write_image(cl_mem image, Region region, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const std::array<size_t, 3> box = {region.width, region.height, 1};
  check(cl_.clEnqueueWriteImage(current(), image, CL_TRUE, kOrigin.data(), box.data(), 0, 0, bytes.data(), 0,
                                nullptr, nullptr),
        "clEnqueueWriteImage");
}

void Queue::read_image(cl_mem image, Region region, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  const std::array<size_t, 3> box = {region.width, region.height, 1};
  check(cl_.clEnqueueReadImage(current(), image, CL_TRUE, kOrigin.data(), box.data(), 0, 0, bytes.data(), 0,
                               nullptr, nullptr),
        "clEnqueueReadImage");
}

cl_int Queue::enqueue(cl_kernel kernel, const Range& range) {
  const bool has_event = watching_ || recording_ || launches_in_batch_ + 1 >= launches_per_batch_;
  cl_event event = nullptr;
  const cl_int status = cl_.clEnqueueNDRangeKernel(
      current(), kernel, 3, range.offset == kOrigin ? nullptr : range.offset.data(), range.global.data(),
      range.local.data(), 0, nullptr, has_event ? &event : nullptr);
  if (status == CL_SUCCESS && has_event) events_.emplace_back(event);
  return status;
}

// Launches go in batches of half the limit. When one is full we wait for the one before it, so the device
// always has a batch to work on.
void Queue::launch(cl_kernel kernel, const Range& range) {
  cl_int status = enqueue(kernel, range);
  if (in_flight_ > 0 && (status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY)) {
    const int accepted = in_flight_;
    finish();
    status = enqueue(kernel, range);
    if (status == CL_SUCCESS) limit_launches_in_flight(std::min(accepted, 2 * launches_per_batch_));
  }
  check(status, "clEnqueueNDRangeKernel");
  ++in_flight_;
  if (++launches_in_batch_ < launches_per_batch_ || events_.empty()) return;
  check(cl_.clFlush(current()), "clFlush");
  wait_for_events(previous_batch_events_);
  previous_batch_events_ = events_.size();
  in_flight_ = std::exchange(launches_in_batch_, 0);
}

void Queue::wait_for_events(size_t count) {
  if (count == 0) return;
  const auto end = events_.begin() + static_cast<std::ptrdiff_t>(count);
  std::vector<cl_event> list(count);
  std::transform(events_.begin(), end, list.begin(),
                 [](const Handle<cl_event>& event) { return event.get(); });
  check(cl_.clWaitForEvents(list.size(), list.data()), "clWaitForEvents");
  if (recording_) std::move(events_.begin(), end, std::back_inserter(recorded_));
  events_.erase(events_.begin(), end);
}

void Queue::finish() {
  check(cl_.clFinish(current()), "clFinish");
  wait_for_events(events_.size());
  launches_in_batch_ = in_flight_ = 0;
  previous_batch_events_ = 0;
}

void Queue::abandon() noexcept {
  cl_.clFinish(current());
  launches_in_batch_ = in_flight_ = 0;
  previous_batch_events_ = 0;
  events_.clear();
  recording_ = false;
  recorded_.clear();
}

// A queue with profiling costs time at every launch, so ordinary runs do not use it.
void Queue::start_recording() {
  finish();
  if (!timed_queue_) {
    timed_queue_ = create("clCreateCommandQueue", cl_.clCreateCommandQueue, context(), device_.id,
                          CL_QUEUE_PROFILING_ENABLE);
  }
  recording_ = true;
}

std::vector<double> Queue::stop_recording() {
  finish();
  recording_ = false;
  std::vector<double> milliseconds;
  for (const Handle<cl_event>& event : std::exchange(recorded_, {})) {
    const auto nanoseconds = [&](cl_profiling_info name) -> cl_ulong {
      cl_ulong time = 0;
      const cl_int status = cl_.clGetEventProfilingInfo(event.get(), name, sizeof(time), &time, nullptr);
      if (status == CL_PROFILING_INFO_NOT_AVAILABLE) return 0;
      check(status, "clGetEventProfilingInfo");
      return time;
    };
    const cl_ulong start = nanoseconds(CL_PROFILING_COMMAND_START);
    const cl_ulong end = nanoseconds(CL_PROFILING_COMMAND_END);
    milliseconds.push_back(start > 0 && end > start ? static_cast<double>(end - start) * 1e-6 : 0);
  }
  return milliseconds;
}

}  // namespace tilewright::opencl
