#include "runtime/session.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "runtime/binding.hpp"
#include "runtime/opencl/queue.hpp"
#include "runtime/packages.hpp"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Gt;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;
using testing::SizeIs;
using testing::ThrowsMessage;

class AnySession : public testing::TestWithParam<Memory> {
  void SetUp() override {
    if (GetParam() == Memory::Device && list_devices().empty()) GTEST_SKIP() << "no OpenCL driver";
  }
};
INSTANTIATE_TEST_SUITE_P(Session, AnySession, testing::Values(Memory::Host, Memory::Device));

class OpenClSession : public testing::Test {
  void SetUp() override {
    if (list_devices().empty()) GTEST_SKIP() << "no OpenCL driver";
  }
};

TEST_P(AnySession, RunsAgainAndAgain) {
  Session session(two_additions(GetParam()));
  for (const float start : {1.F, 5.F})
    EXPECT_EQ(session.run({{"x", ramp(64, start)}}).at("y").to_doubles(), two_additions_result(64, start));
}

TEST_P(AnySession, ThreadsShareOneSessionWhileTheyMakeTheirOwn) {
  const Package package = two_additions(GetParam());
  Session shared(package);
  std::vector<std::jthread> threads(4);
  for (size_t index = 0; index < threads.size(); ++index) {
    threads[index] = std::jthread([&, start = static_cast<float>(index)] {
      Session own(package);
      for (int round = 0; round < 50; ++round) {
        for (Session* session : {&shared, &own})
          EXPECT_EQ(session->run({{"x", ramp(64, start)}}).at("y").to_doubles(),
                    two_additions_result(64, start));
      }
    });
  }
}

TEST_P(AnySession, ABroadcastViewLeavesTheElementsBetweenItsOwn) {
  const Package package = two_additions(GetParam(), 4);
  Session session(package);
  session.write(whole(package, 0), ramp(4, 1));
  const TensorType type{DType::Float32, {5, 2}};
  session.write({0, type, {{0, 2}, 1, DType::Float32}}, Tensor(type));
  EXPECT_THAT(session.read(whole(package, 0)).to_doubles(), ElementsAre(1, 0, 3, 0));
}

TEST_P(AnySession, RunsOnEmptyBuffers) {
  EXPECT_EQ(Session(two_additions(GetParam(), 0)).run({{"x", ramp(0)}}).at("y").size(), 0);
}

TEST_P(AnySession, SaysWhichInputItExpected) {
  Session session(two_additions(GetParam()));
  const auto refuses = [&](const TensorMap& inputs, const char* words) {
    EXPECT_THAT([&] { session.run(inputs); },
                ThrowsMessage<InputError>(AllOf(HasSubstr(words), HasSubstr("float32[64]"))));
  };
  refuses({{"z", ramp(64)}}, "no input \"z\"");
  refuses({{"x", ramp(63)}}, "got float32[63]");
  refuses({{"x", ramp(64).cast(DType::Float64)}}, "got float64[64]");
  refuses({}, "\"x\" is missing");
  EXPECT_THROW(session.execute(), InputError);
}

TEST_P(AnySession, TimesSteps) {
  Session session(two_additions(GetParam()));
  session.set_inputs({{"x", ramp(64)}});
  EXPECT_THAT(session.profile(3), AllOf(SizeIs(2), Each(Gt(0))));
  EXPECT_THAT(session.time_step(1, 100), AllOf(SizeIs(100), Each(Gt(0))));
  EXPECT_EQ(session.outputs().at("y").to_doubles(), two_additions_result(64, 0));
}

TEST_P(AnySession, GuardsShowUnwrittenElementsAndOverruns) {
  Package package = two_additions(GetParam(), 30);
  package.steps[0].launches[0].groups[0] = 29;
  package.steps[1].launches[0].groups[0] = 31;
  Session session(package, {.guarded = true});
  const std::vector<double> output = session.run({{"x", ramp(30)}}).at("y").to_doubles();
  EXPECT_EQ(output[28], 3 * 28);
  EXPECT_TRUE(std::isnan(output[29]));
  EXPECT_THAT(session.overrun_buffers(0), IsEmpty());
  EXPECT_THAT(session.overrun_buffers(1), ElementsAre(3));
  session.poison();
  EXPECT_THAT(session.overrun_buffers(1), IsEmpty());
  EXPECT_THAT(session.read(whole(package, 3)).to_doubles(), Each(IsNan()));
  EXPECT_EQ(session.read(whole(package, 1)).to_doubles(), ramp(30).to_doubles());
}

TEST_P(AnySession, WritesAStridedViewAndLeavesTheRest) {
  const Package package = two_additions(GetParam(), 6);
  Session session(package);
  session.write(whole(package, 2), ramp(6));
  session.write({2, {DType::Float32, {2}}, {{3}, 1}}, ramp(2, 10));
  EXPECT_THAT(session.read(whole(package, 2)).to_doubles(), ElementsAre(0, 10, 2, 3, 11, 5));
}

TEST_P(AnySession, UsesBoundHostMemoryAlignedOrNot) {
  Session session(two_additions(GetParam()));
  for (const int skipped : {0, 1}) {
    Tensor input = ramp(65), output({DType::Float32, {65}});
    session.bind("x", input.bytes().subspan(4 * skipped));
    session.bind("y", output.bytes().subspan(4 * skipped));
    session.execute();
    const std::vector<double> found = output.to_doubles();
    EXPECT_EQ(std::vector(found.begin() + skipped, found.begin() + skipped + 64),
              two_additions_result(64, skipped));
    session.unbind("x");
    session.unbind("y");
  }
  EXPECT_EQ(session.run({{"x", ramp(64, 7)}}).at("y").to_doubles(), two_additions_result(64, 7));
  EXPECT_THROW(session.bind("x", ramp(63).bytes()), InputError);
}

TEST_P(AnySession, TakesOneMemoryForAnInputAndAnOutput) {
  Package package = two_additions(GetParam());
  // The output is written by the first step, and the input is read again by the second.
  package.outputs = {{"sum", whole(package, 2)}, {"y", whole(package, 3)}};
  Session session(package);
  Tensor shared = ramp(64, 3);
  session.bind("x", shared.bytes());
  session.bind("sum", shared.bytes());
  EXPECT_EQ(session.run({}).at("y").to_doubles(), two_additions_result(64, 3));
  EXPECT_EQ(shared.values<float>()[10], 10 + 3 + 10);
}

TEST(NativeSession, NamesAMissingProcessorFeature) {
  Package package = two_additions(Memory::Host);
  package.native_features = {"quantum"};
  EXPECT_THAT([&] { Session{package}; }, ThrowsMessage<DeviceError>(HasSubstr("needs quantum")));
}

TEST_F(OpenClSession, UsesTheCallersContextAndBuffers) {
  opencl::Queue queue(opencl::driver().devices[0]);
  const auto input = queue.create_buffer(256), output = queue.create_buffer(256);
  queue.write(input.get(), 0, ramp(64, 2).bytes());
  Session session(two_additions(Memory::Device), {.opencl_context = queue.context()});
  session.bind_opencl("x", input.get());
  session.bind_opencl("y", output.get());
  session.execute();
  Tensor result = ramp(64);
  queue.read(output.get(), 0, result.bytes());
  EXPECT_EQ(result.to_doubles(), two_additions_result(64, 2));
  EXPECT_THROW(Session(two_additions(Memory::Device)).bind_opencl("x", input.get()), InputError);
}

TEST_F(OpenClSession, KeepsKernelsOffBuffersThatForbidThem) {
  const opencl::Queue queue(opencl::driver().devices[0]);
  const Package package = two_additions(Memory::Device);
  const auto gpu = open_gpu(package, {.opencl_context = queue.context()});
  Tensor memory = ramp(80);
  const auto in_place = [&](const char* name, cl_mem_flags flags, void* host = nullptr) {
    const auto buffer =
        opencl::create("clCreateBuffer", opencl::driver().clCreateBuffer, queue.context(), flags, 256, host);
    return fits_in_place(package, device_binding(package, package, name, buffer.get(), gpu.get()), {});
  };
  EXPECT_TRUE(in_place("x", CL_MEM_READ_ONLY));
  EXPECT_TRUE(in_place("y", CL_MEM_WRITE_ONLY));
  EXPECT_TRUE(in_place("x", CL_MEM_USE_HOST_PTR, memory.bytes().data()));
  EXPECT_FALSE(in_place("x", CL_MEM_WRITE_ONLY));
  EXPECT_FALSE(in_place("y", CL_MEM_READ_ONLY));
  EXPECT_FALSE(in_place("x", CL_MEM_USE_HOST_PTR, memory.bytes().data() + 4));
}

TEST(Requirements, RefuseADriverOlderThanOpenCl12) {
  EXPECT_THAT(
      [] { check_device_limits(two_additions(Memory::Device), {.device_version = "OpenCL 1.1 Mesa"}); },
      ThrowsMessage<LimitError>(HasSubstr("needs OpenCL 1.2")));
}

TEST_F(OpenClSession, CopiesThroughHalfImages) {
  const Package package = doubling_image();
  for (const bool guarded : {false, true}) {
    const Tensor output = Session(package, {.guarded = guarded}).run({{"x", ramp(24)}}).at("y");
    for (int index = 0; index < 24; ++index) EXPECT_EQ(output.values<float>()[index], 2 * index);
  }
}

TEST_F(OpenClSession, SlicedLaunchesGiveTheSameResult) {
  Session session(two_additions(Memory::Device), {.max_kernel_ms = 1e-6});
  EXPECT_EQ(session.run({{"x", ramp(64)}}).at("y").to_doubles(), two_additions_result(64, 0));
}

TEST_F(OpenClSession, NamesTheKernelAndTheLimit) {
  Package package = two_additions(Memory::Device, 128);
  package.steps[1].launches[0] = {.arguments = {2, 0, 3}, .group_size = {128, 1, 1}};
  try {
    const Session session(package, {.simulate = DeviceProfile{.device_name = "Tiny", .simulated = true}});
    FAIL() << "the limit was not enforced";
  } catch (const LimitError& error) {
    EXPECT_EQ(error.step, 1);
    EXPECT_STREQ(error.what(),
                 "kernel 1 (Add \"sum1\"; opencl by_hand) needs 128 for CL_DEVICE_MAX_WORK_GROUP_SIZE, "
                 "and the simulated Tiny gives 64");
  }
  package.programs[0].source.insert(0, "#pragma OPENCL EXTENSION cl_made_up : enable\n");
  EXPECT_THAT([&] { Session{package}; }, ThrowsMessage<LimitError>(HasSubstr("needs cl_made_up")));
}

TEST_F(OpenClSession, ShowsTheCompilersLog) {
  Package package = two_additions(Memory::Device);
  package.programs[0].source += "misspelt_word";
  EXPECT_THAT([&] { Session{package}; },
              ThrowsMessage<DeviceError>(AllOf(HasSubstr("sum0"), HasSubstr("misspelt_word"))));
}

TEST_F(OpenClSession, RebuildsADamagedCacheEntry) {
  const auto folder = std::filesystem::path(testing::TempDir()) / ("programs" + std::to_string(getpid()));
  const auto run = [&] {
    Session session(two_additions(Memory::Device), {.cache_folder = folder});
    EXPECT_EQ(session.run({{"x", ramp(64)}}).at("y").to_doubles(), two_additions_result(64, 0));
  };
  run();
  const auto entry = std::filesystem::directory_iterator(folder)->path();
  create_hard_link(entry, folder / "first");
  run();
  EXPECT_TRUE(equivalent(entry, folder / "first"));
  std::string damaged = read_file(entry);
  damaged[damaged.size() / 2] ^= 1;
  write_file(entry, damaged);
  run();
  EXPECT_NE(read_file(entry), damaged);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tilewright
