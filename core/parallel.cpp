#include "core/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace tilewright {

int available_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return 1;
  return CPU_COUNT(&cores);
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& body) {
  std::atomic<int64_t> next = 0;
  std::exception_ptr failure;
  std::mutex failure_mutex;
  const auto work = [&] {
    try {
      for (int64_t index = next++; index < count; index = next++) body(index);
    } catch (...) {
      next = count;
      const std::scoped_lock lock(failure_mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  std::vector<std::thread> helpers;
  try {
    for (int64_t thread = 1; thread < std::min<int64_t>(count, available_cores()); ++thread)
      helpers.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that started do it all.
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& body,
                  const std::function<void(int64_t)>& poll) {
  std::atomic<int64_t> done = 0;
  std::atomic<bool> is_cancelled = false;
  std::future<void> work = std::async(std::launch::async, [&] {
    parallel_for(count, [&](int64_t index) {
      if (!is_cancelled) body(index);
      ++done;
    });
  });
  try {
    while (work.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) poll(done);
  } catch (...) {
    is_cancelled = true;
    work.wait();
    throw;
  }
  work.get();
  poll(count);
}

}  // namespace tilewright
