#include "runtime/native/thread_pool.hpp"

#include <gmock/gmock.h>

#include "runtime/native/cores.hpp"

namespace tilewright {
namespace {

int32_t count_visits(void* const* buffers, int32_t first, int32_t count) {
  for (int32_t task = first; task < first + count; ++task) ++static_cast<int*>(buffers[0])[task];
  return 0;
}

TEST(ThreadPool, RunsEachTaskOnceAwakeOrAsleep) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int launch = 0; launch < 2000; ++launch) {
      std::vector<int> visits(launch % 101);
      void* const buffer = visits.data();
      ASSERT_EQ(pool.run(count_visits, &buffer, std::ssize(visits)), 0);
      ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
      if (launch % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    }
  }
}

TEST(ThreadPool, PassesOnAFailure) {
  ThreadPool pool(3);
  const auto fail_last = [](void* const*, int32_t first, int32_t count) {
    return first + count == 9 ? -4 : 0;
  };
  EXPECT_EQ(pool.run(fail_last, nullptr, 9), -4);
  EXPECT_EQ(pool.run(fail_last, nullptr, 8), 0);
}

TEST(Cores, OnlyTheSlowestKindIsLeftOut) {
  using Positions = std::vector<int>;
  EXPECT_EQ(fast_among({1800, 1800, 1800, 1800, 2256, 2256, 2304, 2304}), (Positions{4, 5, 6, 7}));
  EXPECT_EQ(fast_among({280, 280, 855, 855, 1024}), (Positions{2, 3, 4}));
  EXPECT_EQ(fast_among({2000, 2000, 2100, 2100}), Positions());
  EXPECT_EQ(fast_among({500, 500, 500, 1024}), Positions());
  EXPECT_EQ(fast_among({0, 1024, 1024}), Positions());
}

}  // namespace
}  // namespace tilewright
