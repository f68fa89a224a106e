#include "rpc/measurer.hpp"

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <utility>

#include "rpc/tensor_store.hpp"
#include "runtime/packages.hpp"

namespace tilewright {
namespace {

using testing::HasSubstr;

constexpr int64_t kCount = 16384;

/// y = x + ramp, or whatever `entry` does in its place.
Package candidate(const std::string& entry) {
  Package package = two_additions(Memory::Host, kCount);
  package.programs[0].entry = entry;
  package.steps.pop_back();
  package.outputs[0].view = package.steps[0].outputs[0];
  return package;
}

Trial trial(double timeout_seconds = 20) {
  Tensor expected = ramp(kCount);
  for (float& value : expected.values<float>()) value *= 2;
  return {.inputs = {{"x", ramp(kCount)}}, .expected = {{"y", expected}}, .timeout_seconds = timeout_seconds};
}

/// An agent on loopback, which can die and come back on the same port.
class Agent {
 public:
  Agent() { start(); }
  ~Agent() { stop(); }

  void start() {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    std::string program = TEST_AGENT, port = "--port=" + port_, token = "TILEWRIGHT_TOKEN=secret";
    const std::array<char*, 3> arguments = {program.data(), port.data(), nullptr};
    const std::array<char*, 2> environment = {token.data(), nullptr};
    ASSERT_EQ(posix_spawn(&process_, TEST_AGENT, &files, nullptr, arguments.data(), environment.data()), 0);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    std::string line(100, '\0');
    line.resize(read(ends[0], line.data(), line.size()));
    close(ends[0]);
    if (port_ == "0") port_ = std::to_string(std::stoi(line.substr(line.rfind(':') + 1)));
  }

  void stop() {
    if (process_ == 0) return;
    kill(process_, SIGKILL);
    wait_for_end();
  }

  void wait_for_end() { waitpid(std::exchange(process_, 0), nullptr, 0); }

  Remote remote(double reconnect_seconds = 30) const {
    return {.url = "127.0.0.1:" + port_, .token = "secret", .reconnect_seconds = reconnect_seconds};
  }

 private:
  pid_t process_ = 0;
  std::string port_ = "0";
};

void expect_faults_are_told_apart(Measurer& measurer) {
  EXPECT_EQ(measurer.measure(candidate("write_nothing"), trial()).outcome, Outcome::Wrong);
  const Measurement crashed = measurer.measure(candidate("crash"), trial());
  EXPECT_EQ(crashed.outcome, Outcome::Crashed);
  EXPECT_THAT(crashed.detail, HasSubstr("Aborted"));
  EXPECT_EQ(measurer.measure(candidate("never_end"), trial(0.5)).outcome, Outcome::TimedOut);
  EXPECT_EQ(measurer.measure(candidate("no_such_function"), trial()).outcome, Outcome::Refused);

  Package overrunning = candidate("add");
  ++overrunning.steps[0].launches[0].groups[0];
  EXPECT_THAT(measurer.measure(overrunning, trial()).detail, HasSubstr("wrote outside its buffers"));

  const Measurement right = measurer.measure(candidate("add"), trial());
  EXPECT_EQ(right.outcome, Outcome::Ok) << right.detail;
  EXPECT_GT(right.milliseconds, 0);
}

TEST(Measurer, TellsFaultsApartAndGoesOn) {
  Measurer measurer({.workers = 1});
  expect_faults_are_told_apart(measurer);
}

TEST(Measurer, DoesTheSameOnAnAgent) {
  const Agent agent;
  Measurer measurer({.remotes = {agent.remote()}, .workers = 1});
  expect_faults_are_told_apart(measurer);
}

TEST(Measurer, ReturnsAWholeModelsOutputsAndProfile) {
  const Measurement whole = Measurer().measure(
      two_additions(Memory::Host), {.inputs = {{"x", ramp(64)}}, .return_outputs = true, .profile = true});
  EXPECT_EQ(whole.outputs.at("y").to_doubles(), two_additions_result(64, 0));
  EXPECT_EQ(whole.step_milliseconds.size(), 2);
}

TEST(Measurer, NeverTimesAnotherDeviceInPlaceOfThePackages) {
  Measurer measurer;
  if (measurer.machine().devices.empty()) GTEST_SKIP() << "no OpenCL driver";
  Package package = two_additions(Memory::Device);
  package.device = DeviceProfile{.device_name = "Absent GPU"};
  const Measurement measurement = measurer.measure(package, {.inputs = {{"x", ramp(64)}}});
  EXPECT_NE(measurement.outcome, Outcome::Ok);
  EXPECT_THAT(measurement.detail, HasSubstr("cannot see Absent GPU"));
}

TEST(Measurer, CancelEndsATrialThatNeverWould) {
  const Agent agent;
  for (const std::vector<Remote>& remotes : {std::vector<Remote>(), std::vector{agent.remote()}}) {
    Measurer measurer({.remotes = remotes});
    auto hanging = std::async([&] { return measurer.measure(candidate("never_end"), trial(1e5)); });
    ASSERT_EQ(hanging.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
    measurer.cancel();
    EXPECT_EQ(hanging.get().outcome, Outcome::Cancelled);
  }
}

TEST(Measurer, AgentsShareTheTrialsAndOneCarriesOnAlone) {
  Agent first, second;
  Measurer measurer({.remotes = {first.remote(), second.remote()}, .workers = 1});
  const auto count_by_machine = [&] {
    std::map<std::string, int> counts;
    for (int index = 0; index < 6; ++index) {
      const Measurement measurement = measurer.measure(candidate("add"), trial());
      EXPECT_EQ(measurement.outcome, Outcome::Ok) << measurement.detail;
      ++counts[measurement.machine];
    }
    return counts;
  };
  EXPECT_EQ(count_by_machine(),
            (std::map<std::string, int>{{first.remote().url, 3}, {second.remote().url, 3}}));
  first.stop();
  EXPECT_EQ(count_by_machine(), (std::map<std::string, int>{{second.remote().url, 6}}));
}

TEST(Measurer, DoesNotBlameATrialForOneRestart) {
  Agent agent;
  Measurer measurer({.remotes = {agent.remote()}});
  auto running = std::async([&] { return measurer.measure(candidate("never_end"), trial(1)); });
  ASSERT_EQ(running.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  agent.stop();
  agent.start();
  EXPECT_EQ(running.get().outcome, Outcome::TimedOut);
  EXPECT_EQ(measurer.measure(candidate("add"), trial()).outcome, Outcome::Ok);
}

TEST(Measurer, BlamesATrialThatEndsItsAgentTwice) {
  Agent agent;
  Measurer measurer({.remotes = {agent.remote()}});
  auto running = std::async([&] { return measurer.measure(candidate("end_the_agent"), trial()); });
  for (int restart = 0; restart < 2; ++restart) {
    agent.wait_for_end();
    agent.start();
  }
  const Measurement measurement = running.get();
  EXPECT_EQ(measurement.outcome, Outcome::Crashed);
  EXPECT_THAT(measurement.detail, HasSubstr("twice"));
  EXPECT_EQ(measurer.measure(candidate("add"), trial()).outcome, Outcome::Ok);
}

TEST(Measurer, GivesUpWhenNoAgentComesBack) {
  Agent agent;
  Measurer measurer({.remotes = {agent.remote(0.2)}});
  agent.stop();
  EXPECT_THROW(measurer.measure(candidate("add"), trial()), ConnectionError);
}

TEST(Runner, LoadsItsPackageAgainAfterARestart) {
  Agent agent;
  Runner runner = Runner::open(agent.remote());
  runner.load(two_additions(Memory::Host), {});
  agent.stop();
  agent.start();
  EXPECT_EQ(runner.run({{"x", ramp(64)}}).at("y").to_doubles(), two_additions_result(64, 0));
}

TEST(TensorStore, ATensorTravelsOnceWhileThereIsRoom) {
  TensorStore store(2 * kCount * 4);
  const auto elements_sent = [&](const std::vector<float>& starts) {
    Archive request{"{}"};
    for (const float start : starts) request.tensors.push_back(ramp(kCount, start));
    int64_t sent = 0;
    const Archive received = send_by_hash(request, [&](const Archive& archive) {
      for (const Tensor& tensor : archive.tensors) sent += tensor.size();
      Message message = parse_message(archive);
      const std::optional<Archive> asking = store.complete(message);
      return asking ? *asking : message.pack();
    });
    for (size_t index = 0; index < starts.size(); ++index)
      EXPECT_EQ(received.tensors.at(index).to_doubles(), request.tensors[index].to_doubles());
    return sent / kCount;
  };
  EXPECT_EQ(elements_sent({1, 2}), 2);
  EXPECT_EQ(elements_sent({2, 1}), 0);
  EXPECT_EQ(elements_sent({1, 3}), 1);
  EXPECT_EQ(elements_sent({2}), 1);
  EXPECT_EQ(elements_sent({4, 5, 6}), 3);
}

}  // namespace
}  // namespace tilewright
