#include "api/build_ahead.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "autotune/scratch_folder.hpp"
#include "runtime/cache_folder.hpp"
#include "runtime/unbuilt.hpp"

namespace tilewright {
namespace {

TEST(BuildAhead, WorkersFillTheCacheAndLeaveWhatTheDriverRefuses) {
  Package package;
  const ScratchFolder folder;
  setenv(kCacheVariable, (folder / "cache").c_str(), 1);
  for (int index = 0; index < 6; ++index) {
    const std::string value = index == 4 ? "undeclared" : std::to_string(index);
    package.programs.push_back(
        {Memory::Device, "k", "__kernel void k(__global int* x) { *x = " + value + "; }"});
  }
  EXPECT_THAT(unbuilt_programs(package, {}), ::testing::SizeIs(6));
  build_ahead(package, {}, 2);
  EXPECT_THAT(unbuilt_programs(package, {}), ::testing::ElementsAre(4));
  unsetenv(kCacheVariable);
}

}  // namespace
}  // namespace tilewright
