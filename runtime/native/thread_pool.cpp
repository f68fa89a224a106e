#include "runtime/native/thread_pool.hpp"

#include <algorithm>
#include <limits>

#include <system_error>
#include "core/error.hpp"
#include "core/timing.hpp"
#include "runtime/native/cores.hpp"

namespace tilewright {
namespace {

constexpr double kSleepAfterMs = 1.0;
/// A wait this long may mean that the awaited thread has no core, so the waiter offers its own.
constexpr double kYieldAfterMs = 0.1;

void relax() {
#if defined(__aarch64__)
  asm volatile("yield");
#else
  __builtin_ia32_pause();
#endif
}

/// Spins until `condition` holds, or for `limit_ms`; returns whether it holds.
template <typename Condition>
bool spin_until(Condition condition, double limit_ms) {
  const auto spin = [&] {
    for (int round = 0; round < 128; ++round) {
      if (condition()) return true;
      relax();
    }
    return false;
  };
  if (spin()) return true;
  for (const Stopwatch waited; !spin();) {
    const double milliseconds = waited.milliseconds();
    if (milliseconds > limit_ms) return false;
    if (milliseconds > kYieldAfterMs) std::this_thread::yield();
  }
  return true;
}

uint64_t pack(uint64_t first, uint64_t end) { return first | end << 32U; }

}  // namespace

ThreadPool::ThreadPool(int threads, const std::vector<int>& cores) : shares_(std::max(threads, 1)) {
  try {
    for (size_t thread = 1; thread < shares_.size(); ++thread) {
      threads_.emplace_back([this, thread, cores] {
        if (cores.size() >= shares_.size()) keep_to(cores);
        serve(thread);
      });
    }
  } catch (const std::system_error&) {
    stop();
    throw DeviceError("cannot start {} threads: out of host memory, or at the limit of threads", threads);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    ++launch_;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

int32_t ThreadPool::run(NativeEntry entry, void* const* buffers, int32_t tasks) {
  if (tasks <= 0) return 0;
  if (tasks == 1 || threads_.empty()) return entry(buffers, 0, tasks);
  entry_ = entry;
  buffers_ = buffers;
  status_.store(0, std::memory_order_relaxed);
  unfinished_.store(tasks, std::memory_order_relaxed);
  const uint64_t count = shares_.size();
  // Rounding up gives the caller, which is sure to be awake, a task when there are few.
  const auto boundary = [&](uint64_t thread) { return (thread * tasks + count - 1) / count; };
  for (uint64_t thread = 0; thread < count; ++thread)
    shares_[thread].tasks.store(pack(boundary(thread), boundary(thread + 1)), std::memory_order_release);
  ++launch_;
  if (sleepers_ > 0) {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }
  work(0);
  spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; },
             std::numeric_limits<double>::infinity());
  return status_.load(std::memory_order_relaxed);
}

void ThreadPool::serve(size_t thread) {
  for (uint64_t seen = 0;;) {
    wait_for_launch(seen);
    seen = launch_;
    if (stopping_) return;
    work(thread);
  }
}

void ThreadPool::wait_for_launch(uint64_t last_seen) {
  const auto launched = [&] { return launch_ != last_seen; };
  if (spin_until(launched, kSleepAfterMs)) return;
  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, launched);
  --sleepers_;
}

void ThreadPool::work(size_t thread) {
  for (size_t distance = 0; distance < shares_.size(); ++distance) {
    const int32_t done = drain(shares_[(thread + distance) % shares_.size()], distance == 0);
    if (done > 0 && unfinished_.fetch_sub(done, std::memory_order_release) == done) return;
  }
}

// The owner takes from the front and helpers from the back, a quarter of what is left at a time, so chunks
// shrink to single tasks as the launch ends.
int32_t ThreadPool::drain(Share& share, bool is_own) {
  int32_t done = 0;
  uint64_t tasks = share.tasks.load(std::memory_order_relaxed);
  for (;;) {
    const auto first = static_cast<uint32_t>(tasks);
    const auto end = static_cast<uint32_t>(tasks >> 32U);
    if (first == end) return done;
    const uint32_t count = (end - first + 3) / 4;
    const uint64_t rest = is_own ? pack(first + count, end) : pack(first, end - count);
    if (!share.tasks.compare_exchange_weak(tasks, rest, std::memory_order_acquire, std::memory_order_relaxed))
      continue;
    const int32_t status = entry_(buffers_, is_own ? first : end - count, count);
    if (status != 0) status_.store(status, std::memory_order_relaxed);
    done += count;
    tasks = rest;
  }
}

}  // namespace tilewright
