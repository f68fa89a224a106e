#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "accuracy/inputs.hpp"
#include "api/tilewright.hpp"
#include "ops/interpreter.hpp"

namespace tilewright {
namespace {

Graph convolution() {
  GraphBuilder builder;
  const Term x = builder.input("x", {DType::Float32, {1, 5, 12, 11}});
  builder.output("y", relu(conv(x, builder.constant(Tensor::filled({DType::Float32, {7, 5, 3, 3}}, 0.25)))));
  return builder.finish();
}

Graph attention() {
  GraphBuilder builder;
  const Term x = builder.input("x", {DType::Float32, {9, 9}});
  builder.output("y", softmax(matmul(x, x)));
  return builder.finish();
}

TEST(Sessions, AreCreatedRunAndDestroyedInAnyOrderOnAnyThread) {
  if (list_devices().empty()) GTEST_SKIP() << "no OpenCL driver";
  struct Live {
    Graph graph;
    std::optional<Session> session;
  };
  std::vector<Live> lives;
  for (const Graph& graph : {convolution(), attention()}) {
    for (const char* target : {"cpu", "opencl"}) {
      const Package package = compile(graph, target);
      for (int copy = 0; copy < 2; ++copy) lives.push_back({graph, Session(package)});
    }
  }
  const auto in_threads = [](unsigned seed, const auto& visit) {
    std::array<std::jthread, 4> threads;
    for (unsigned thread = 0; thread < 4; ++thread)
      threads[thread] = std::jthread(visit, thread, std::mt19937(seed + thread));
  };
  const auto expect_right = [](Live& live, uint64_t seed) {
    const TensorMap inputs = seeded_inputs(live.graph, seed);
    EXPECT_EQ(compare(live.session->run(inputs).at("y"), interpret(live.graph, inputs).at("y")).problem, "");
  };
  // Several threads may pick one session at once.
  in_threads(1, [&](unsigned, std::mt19937 random) {
    for (int round = 0; round < 40; ++round) expect_right(lives[random() % lives.size()], random());
  });
  std::shuffle(lives.begin(), lives.end(), std::mt19937(7));
  in_threads(9, [&](unsigned thread, std::mt19937 random) {
    for (size_t index = thread; index < lives.size(); index += 4) {
      expect_right(lives[index], random());
      lives[index].session.reset();
    }
  });
}

}  // namespace
}  // namespace tilewright
