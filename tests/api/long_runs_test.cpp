// Memory, threads, descriptors and OpenCL objects stay flat however long a program runs.
#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "accuracy/inputs.hpp"
#include "api/tilewright.hpp"
#include "autotune/scratch_folder.hpp"
#include "ops/interpreter.hpp"
#include "runtime/watched_driver.hpp"

namespace tilewright {
namespace {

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

/// A driver's threads may still hold what was just released, so this takes the least after several repeats.
Footprint settled_footprint(const std::function<void()>& repeat) {
  Footprint least;
  for (int sample = 0; sample < 5; ++sample) {
    repeat();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const Footprint now = footprint();
    if (sample == 0 || now.heap_bytes < least.heap_bytes) least = now;
  }
  return least;
}

/// Convolution, depthwise convolution, pooling and softmax, and a step that only the reference can take.
Graph network() {
  GraphBuilder builder;
  const auto weights = [&](const Shape& shape) {
    return builder.constant(Tensor::filled({DType::Float32, shape}, 0.0625));
  };
  Term x = builder.input("x", {DType::Float32, {1, 4, 24, 24}});
  x = relu(conv(x, weights({16, 4, 3, 3})));
  x = max_pool(conv(x, weights({16, 1, 3, 3}), {}, {.groups = 16}), {2, 2});
  builder.output("y", softmax(builder.add(ops::Cumulate{.axis = 1}, {x})));
  return builder.finish();
}

class LongRuns : public WatchedDriver, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cpu") WatchedDriver::SetUp();
    const Graph graph = network();
    package = compile(graph, GetParam());
    inputs_ = seeded_inputs(graph);
    expected_ = interpret(graph, inputs_).at("y");
  }

  void run(Session& session) const {
    ASSERT_EQ(compare(session.run(inputs_).at("y"), expected_).problem, "");
  }

  /// The driver and the allocator fill their caches during some repeats beforehand.
  void expect_flat(int repeats, int64_t heap_slack, const std::function<void()>& repeat) {
    for (int warm = 0; warm < 100 + repeats / 10; ++warm) repeat();
    const Footprint before = settled_footprint(repeat);
    const int held = references();
    for (int done = 0; done < repeats; ++done) repeat();
    const Footprint after = settled_footprint(repeat);
    std::cout << repeats << " repeats: heap " << after.heap_bytes - before.heap_bytes
              << " bytes more, resident " << after.resident_bytes - before.resident_bytes << '\n';
    EXPECT_EQ(references(), held);
    EXPECT_EQ(after.descriptors, before.descriptors);
    // A thread that has been joined may be listed for a moment more.
    EXPECT_LT(after.threads, before.threads + 3);
    EXPECT_LT(after.heap_bytes - before.heap_bytes, heap_slack);
    EXPECT_LT(after.resident_bytes - before.resident_bytes, heap_slack + (2 << 20));
  }

  Package package;

 private:
  TensorMap inputs_;
  Tensor expected_;
};
// Adreno's library keeps tensors in images.
INSTANTIATE_TEST_SUITE_P(Session, LongRuns, testing::Values("cpu", "opencl", "adreno"));

TEST_P(LongRuns, Inferences) {
  Session session(package);
  expect_flat(kRunsFullSweeps ? 5000 : 500, 16 << 10, [&] { run(session); });
}

TEST_P(LongRuns, SessionsCreatedAndDestroyed) {
  // With a program cache, as on a GPU. Each build from source would cost 32 bytes in PoCL's LLVM, which lists
  // its temporary files for good.
  const ScratchFolder cache;
  expect_flat(kRunsFullSweeps || GetParam() == "cpu" ? 500 : 10, 64 << 10, [&] {
    Session session(package, {.cache_folder = cache / "programs"});
    run(session);
  });
}

}  // namespace
}  // namespace tilewright
