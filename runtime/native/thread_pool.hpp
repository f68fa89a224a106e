// The threads that run a session's native kernels.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace tilewright {

using NativeEntry = int32_t (*)(void* const* buffers, int32_t first_task, int32_t task_count);

/// Kernels take microseconds, so the threads spin between launches, and sleep once none has come for a
/// millisecond. Each starts on its own share of the tasks, the same at every launch so that it finds the
/// last kernel's output in its cache, and then helps with the others'. A launch ends when its tasks are done:
/// it never waits for a thread that is asleep, or has lost its core, to turn up.
class ThreadPool {
 public:
  /// The caller of `run` counts as one of `threads`. The others keep to `cores`, if those are enough for all.
  explicit ThreadPool(int threads, const std::vector<int>& cores = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Runs every task once. Returns 0, or the status of a task that failed. One caller at a time.
  int32_t run(NativeEntry entry, void* const* buffers, int32_t tasks);

 private:
  static constexpr size_t kCacheLine = 128;

  /// The tasks of one thread that nobody has taken: the first in the low half, the end in the high half.
  struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> tasks = 0;
  };

  void serve(size_t thread);
  void wait_for_launch(uint64_t last_seen);
  void work(size_t thread);
  int32_t drain(Share& share, bool is_own);
  void stop();

  std::vector<Share> shares_;
  /// Read only by a thread that holds a task, which keeps the launch from ending.
  NativeEntry entry_ = nullptr;
  void* const* buffers_ = nullptr;
  std::atomic<uint64_t> launch_ = 0;
  std::atomic<bool> stopping_ = false;

  alignas(kCacheLine) std::atomic<int32_t> unfinished_ = 0;
  std::atomic<int32_t> status_ = 0;

  alignas(kCacheLine) std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> threads_;
};

}  // namespace tilewright
