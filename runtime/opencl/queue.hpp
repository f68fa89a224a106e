// One device's context and in-order queue: memory, copies and launches.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "runtime/gpu.hpp"
#include "runtime/opencl/driver.hpp"

namespace tilewright::opencl {

/// A box of work-items.
struct Range {
  std::array<size_t, 3> offset = {0, 0, 0}, global = {1, 1, 1}, local = {1, 1, 1};
};

class Queue {
 public:
  /// Makes a context and a queue of its own.
  explicit Queue(const Device& device);
  /// Shares the caller's. Either may be null: a queue names its context, and a context gets a new queue.
  Queue(const Device& device, cl_context context, cl_command_queue queue);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  /// The device of a caller's queue or, without one, the first of a caller's context.
  static const Device& device_of(cl_context context, cl_command_queue queue);

  const Device& device() const { return device_; }
  cl_context context() const { return context_.get(); }
  std::shared_ptr<void> shared_context() const { return context_; }

  Handle<cl_mem> create_buffer(size_t bytes, cl_mem_flags host_flags = 0, void* host = nullptr) const;
  Handle<cl_mem> create_image(DType dtype, Region region) const;

  /// Without `wait`, `bytes` must stay as they are until the next `finish`.
  void write(cl_mem buffer, size_t offset, std::span<const std::byte> bytes, bool wait = true);
  void read(cl_mem buffer, size_t offset, std::span<std::byte> bytes);
  void fill(cl_mem buffer, size_t bytes, uint32_t word);
  void write_image(cl_mem image, Region region, std::span<const std::byte> bytes);
  void read_image(cl_mem image, Region region, std::span<std::byte> bytes);

  /// Some drivers fail or hang when too many launches are queued.
  void limit_launches_in_flight(int count) { launches_per_batch_ = std::max(1, count / 2); }
  /// From now on each launch has an event, by which a kernel that the device aborted is noticed: clFinish
  /// need not report one.
  void watch_launches() { watching_ = true; }
  /// A driver that refuses a launch for want of resources gets it again on an empty queue, and a shorter
  /// queue from then on.
  void launch(cl_kernel kernel, const Range& range);
  void finish();
  /// Waits for what is queued, and ignores failures: for unwinding.
  void abandon() noexcept;

  /// Until `stop_recording`, launches go to a queue that times each.
  void start_recording();
  /// Waits, and returns each launch's milliseconds: 0 where the driver's timer does not work.
  std::vector<double> stop_recording();

 private:
  cl_command_queue current() const { return recording_ ? timed_queue_.get() : queue_.get(); }
  /// CL_MEM_ALLOC_HOST_PTR or CL_MEM_USE_HOST_PTR, if the device shares a buffer with the host. Otherwise 0.
  cl_mem_flags sharing_of(cl_mem buffer) const;
  void while_mapped(cl_mem buffer, cl_map_flags flags, size_t offset, size_t size,
                    const std::function<void(void*)>& use);
  cl_int enqueue(cl_kernel kernel, const Range& range);
  /// Waits for the first `count` of `events_`, and takes them out.
  void wait_for_events(size_t count);

  const Driver& cl_ = driver();
  const Device& device_;
  std::shared_ptr<std::remove_pointer_t<cl_context>> context_;
  Handle<cl_command_queue> queue_, timed_queue_;

  int launches_per_batch_ = 32, launches_in_batch_ = 0;
  /// Launches that were queued and may not have ended.
  int in_flight_ = 0;
  /// Of those launches that have one. The first `previous_batch_events_` are from before the present batch.
  std::vector<Handle<cl_event>> events_;
  size_t previous_batch_events_ = 0;
  bool watching_ = false, recording_ = false;
  std::vector<Handle<cl_event>> recorded_;
};

}  // namespace tilewright::opencl
