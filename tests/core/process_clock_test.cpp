#include "core/process_clock.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

namespace tilewright {
namespace {

[[noreturn]] void spin_on(int core) {
  cpu_set_t only{};
  CPU_SET(core, &only);
  sched_setaffinity(0, sizeof(only), &only);
  for (;;) getppid();
}

TEST(ProcessClock, RunsForASleeperAndLagsForAProcessThatLacksACore) {
  if (!std::filesystem::exists("/proc/self/schedstat"))
    GTEST_SKIP() << "this kernel keeps no account of waits";
  const int core = sched_getcpu();
  std::array<pid_t, 5> children{};
  for (size_t index = 0; index < children.size(); ++index) {
    children[index] = fork();
    ASSERT_GE(children[index], 0);
    if (children[index] > 0) continue;
    alarm(30);
    if (index == 0) pause();
    spin_on(core);
  }
  const ProcessClock sleeper(children[0]), starved(children[1]);
  // It shares its core with three others. A wait shows only once it has ended, so the clock may be early.
  std::this_thread::sleep_for(std::chrono::milliseconds(600));
  bool has_lagged = false;
  for (int look = 0; look < 200 && !has_lagged; ++look) {
    has_lagged = !starved.has_passed(0.6 * starved.wall_seconds());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_TRUE(has_lagged);
  EXPECT_TRUE(sleeper.has_passed(0.3));
  for (const pid_t child : children) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
}

}  // namespace
}  // namespace tilewright
