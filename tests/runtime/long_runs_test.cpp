// Memory, threads, descriptors and OpenCL objects stay flat however long a program runs.
#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "runtime/packages.hpp"
#include "runtime/session.hpp"
#include "runtime/watched_driver.hpp"

namespace tilewright {
namespace {

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr bool kMemoryIsOurs = false;
#else
constexpr bool kMemoryIsOurs = true;
#endif

struct Footprint {
  int64_t heap_bytes = 0, resident_bytes = 0, descriptors = 0, threads = 0;
};

Footprint footprint() {
  const auto count = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  malloc_trim(0);
  int64_t pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;
  const auto heap = mallinfo2();
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), resident_pages * getpagesize(),
          count("/proc/self/fd"), count("/proc/self/task")};
}

class LongRuns : public WatchedDriver, public testing::WithParamInterface<Memory> {
 protected:
  void SetUp() override {
    if (GetParam() == Memory::Device) WatchedDriver::SetUp();
  }

  /// Each buffer is 256 kB, so that one lost in each repeat would stand out.
  static constexpr int kElements = 1 << 16;

  static Package package() {
    Package made = two_additions(GetParam(), kElements);
    for (Step& step : made.steps) {
      if (GetParam() == Memory::Device)
        step.launches[0] = {0, step.launches[0].arguments, {kElements / 64, 1, 1}, {64, 1, 1}};
    }
    return made;
  }

  static void run(Session& session, const Tensor& input) {
    ASSERT_EQ(session.run({{"x", input}}).at("y").values<float>()[kElements - 1], 3 * (kElements - 1));
  }

  /// The driver and the allocator fill their caches during a tenth as many repeats beforehand.
  void expect_flat(int repeats, int64_t heap_slack, const std::function<void()>& repeat) {
    for (int warm = 0; warm < repeats / 10; ++warm) repeat();
    const Footprint before = footprint();
    const int held = references();
    for (int done = 0; done < repeats; ++done) repeat();
    const Footprint after = footprint();
    std::cout << repeats << " repeats: heap " << after.heap_bytes - before.heap_bytes
              << " bytes more, resident " << after.resident_bytes - before.resident_bytes << '\n';
    EXPECT_EQ(references(), held);
    EXPECT_EQ(after.descriptors, before.descriptors);
    // A thread that has been joined may be listed for a moment more.
    EXPECT_LT(after.threads, before.threads + 3);
    if (!kMemoryIsOurs) return;
    EXPECT_LT(after.heap_bytes - before.heap_bytes, heap_slack);
    EXPECT_LT(after.resident_bytes - before.resident_bytes, heap_slack + (2 << 20));
  }
};
INSTANTIATE_TEST_SUITE_P(Session, LongRuns, testing::Values(Memory::Host, Memory::Device));

TEST_P(LongRuns, Inferences) {
  Session session(package());
  const Tensor input = ramp(kElements);
  expect_flat(kRunsFullSweeps ? 5000 : 1000, 16 << 10, [&] { run(session, input); });
}

TEST_P(LongRuns, SessionsCreatedAndDestroyed) {
  const Package made = package();
  const Tensor input = ramp(kElements);
  expect_flat(kRunsFullSweeps || GetParam() == Memory::Host ? 500 : 20, 64 << 10, [&] {
    Session session(made);
    run(session, input);
  });
}

}  // namespace
}  // namespace tilewright
