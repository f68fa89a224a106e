// Google Benchmark's view of a package: `run` times it to completion with its inputs on the device, and
// `peak` measures the device that it runs on.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <exception>
#include <string>
#include <vector>

#include "api/peak.hpp"
#include "core/npz.hpp"
#include "runtime/package_file.hpp"
#include "runtime/session.hpp"

namespace tilewright {
namespace {

/// What the command line names. Google Benchmark passes nothing to its functions.
struct Subject {
  std::string package, inputs, device;
  std::optional<Session> session;
};

Subject& subject() {
  static Subject instance;
  return instance;
}

void run(benchmark::State& state) {
  std::optional<Session>& session = subject().session;
  if (!session) {
    session.emplace(load_package(subject().package), SessionOptions{.device = subject().device});
    session->run(read_npz(subject().inputs));
  }
  while (state.KeepRunning()) session->execute();
}
BENCHMARK(run)->UseRealTime()->Unit(benchmark::kMillisecond);

void peak(benchmark::State& state) {
  const Package package = load_package(subject().package);
  Runner runner = Runner::open(std::nullopt);
  while (state.KeepRunning()) {
    state.counters["gflops"] =
        package.device ? measure_opencl_peak(*package.device, runner, {.device = subject().device})
                       : measure_processor_peak(package.threads);
  }
}
BENCHMARK(peak)->Iterations(1);

}  // namespace
}  // namespace tilewright

int main(int count, char** words) try {
  benchmark::Initialize(&count, words);
  const std::vector<std::string> arguments(words + 1, words + count);
  if (arguments.size() < 2 || arguments.size() > 3) {
    fmt::print(stderr, "usage: tilewright-benchmark [--benchmark_...] PACKAGE INPUTS.npz [DEVICE]\n");
    return 2;
  }
  tilewright::Subject& subject = tilewright::subject();
  subject = {arguments[0], arguments[1], arguments.size() > 2 ? arguments[2] : ""};
  benchmark::RunSpecifiedBenchmarks();
  subject.session.reset();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
