// Whatever a driver does, a session gives right answers or an error that names the call, and leaks nothing.
#include <gmock/gmock.h>
#include <unistd.h>

#include <set>

#include "runtime/opencl/kernels.hpp"
#include "runtime/packages.hpp"
#include "runtime/session.hpp"
#include "runtime/watched_driver.hpp"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

void expect_right(Session& session) {
  EXPECT_EQ(session.run({{"x", ramp(64, 3)}}).at("y").to_doubles(), two_additions_result(64, 3));
}

/// y = x + `steps` * ramp, with a launch for each step.
Package long_chain(int steps) {
  Package package = two_additions(Memory::Device);
  const Step pattern = package.steps[0];
  package.steps.assign(steps, pattern);
  for (int index = 1; index < steps; ++index) {
    const BufferId from = 3 - index % 2, to = 2 + index % 2;
    package.steps[index].launches[0].arguments = {from, 1, to};
  }
  package.outputs = {{"y", whole(package, package.steps.back().launches[0].arguments[2])}};
  return package;
}

class DriverFaults : public WatchedDriver {
 protected:
  ~DriverFaults() override { fs::remove_all(cache_); }

  /// Between them, these use every call of a session.
  std::vector<std::function<void()>> scenarios() const {
    const auto plain = [] {
      Session session(two_additions(Memory::Device), {.cache_folder = "", .max_launches_in_flight = 2});
      expect_right(session);
      session.profile(1);
    };
    const auto guarded_images = [] {
      Session session(doubling_image(), {.cache_folder = "", .guarded = true});
      EXPECT_EQ(session.run({{"x", ramp(24)}}).at("y").values<float>()[23], 46);
    };
    const auto guarded_buffers = [] {
      Session session(two_additions(Memory::Device), {.cache_folder = "", .guarded = true});
      expect_right(session);
      EXPECT_THAT(session.overrun_buffers(1), testing::IsEmpty());
    };
    const auto cached = [this] {
      fs::remove_all(cache_);
      for (int start = 0; start < 2; ++start) {
        Session session(two_additions(Memory::Device), {.cache_folder = cache_});
        expect_right(session);
      }
    };
    return {plain, guarded_images, guarded_buffers, cached, share_with_an_app};
  }

  /// The app's own calls are made with the faults set aside.
  static void share_with_an_app() {
    FaultLayer& layer = fault_layer();
    const auto as_the_app = [&](const auto& function) {
      const Faults faults = std::exchange(layer.faults, {});
      const auto uses = layer.uses;
      auto result = function();
      layer.faults = faults;
      layer.uses = uses;
      return result;
    };
    const opencl::Driver& cl = opencl::driver();
    const auto app = as_the_app([&] { return std::make_unique<opencl::Queue>(cl.devices[0]); });
    const auto input = as_the_app([&] {
      auto buffer = app->create_buffer(256);
      app->write(buffer.get(), 0, ramp(64, 3).bytes());
      return buffer;
    });
    const auto queue = as_the_app([&] {
      return opencl::create("clCreateCommandQueue", cl.clCreateCommandQueue, app->context(), cl.devices[0].id,
                            0);
    });
    for (const SessionOptions& options :
         {SessionOptions{.opencl_context = app->context(), .cache_folder = ""},
          SessionOptions{.opencl_queue = queue.get(), .cache_folder = ""}}) {
      Session session(two_additions(Memory::Device), options);
      session.bind_opencl("x", input.get());
      EXPECT_EQ(session.run({}).at("y").to_doubles(), two_additions_result(64, 3));
    }
  }

 private:
  fs::path cache_ = fs::path(testing::TempDir()) / ("faults" + std::to_string(getpid()));
};

/// These set a session up, or come when nothing is queued, so they are no kernel's.
bool concerns_no_kernel(std::string_view call) {
  return call.ends_with("Context") || call.ends_with("CommandQueue") || call.ends_with("ContextInfo") ||
         call.ends_with("QueueInfo") || call.ends_with("MemObject") || call == "clGetMemObjectInfo" ||
         call == "clFinish" || call == "clGetEventProfilingInfo";
}

TEST_F(DriverFaults, EachCallFailsInTurnWhileAnotherSessionGoesOn) {
  Session bystander(two_additions(Memory::Device));
  expect_right(bystander);
  const int held = references();
  std::set<std::string> covered;
  int errors = 0, fallbacks = 0;
  for (const std::function<void()>& scenario : scenarios()) {
    inject({});
    scenario();
    for (const auto& [call, uses] : std::map(layer.uses)) {
      if (!covered.insert(call).second && !kRunsFullSweeps) continue;
      for (int64_t use = 0; use < uses; use += kRunsFullSweeps ? 1 : std::max<int64_t>(uses - 1, 1)) {
        SCOPED_TRACE(fmt::format("use {} of {}", use, call));
        inject({.call = call, .first = use, .count = 1});
        try {
          scenario();
          ++fallbacks;
        } catch (const DeviceError& error) {
          ++errors;
          EXPECT_THAT(error.what(), HasSubstr(call + " failed with CL_OUT_OF_RESOURCES"));
          if (!concerns_no_kernel(call)) {
            EXPECT_THAT(error.what(), testing::ContainsRegex("kernel . \\((Add \"sum.\"|Mul \"twice\")"));
          }
        }
        inject({});
        expect_right(bystander);
        ASSERT_EQ(references(), held);
      }
    }
  }
  std::cout << covered.size() << " calls: " << errors << " errors and " << fallbacks << " right answers\n";

  // Devices are listed once in a process, so the command line's tests fail those calls. The last two are made
  // only for subgroups, and after a failed build.
  covered.insert({"clGetPlatformIDs", "clGetPlatformInfo", "clGetDeviceIDs", "clGetDeviceInfo",
                  "clGetExtensionFunctionAddressForPlatform", "clGetProgramBuildInfo"});
#define TILEWRIGHT_EXPECT_COVERED(name) EXPECT_THAT(covered, testing::Contains(#name));
  TILEWRIGHT_OPENCL_FUNCTIONS(TILEWRIGHT_EXPECT_COVERED)
}

TEST_F(DriverFaults, ALostBuildLogDoesNotHideTheFailedBuild) {
  inject({.call = "clGetProgramBuildInfo", .find = "left", .put = "1"});
  EXPECT_THAT([] { Session(two_additions(Memory::Device), {.cache_folder = ""}); },
              ThrowsMessage<DeviceError>(AllOf(HasSubstr("sum0"), HasSubstr("CL_BUILD_PROGRAM_FAILURE"),
                                               HasSubstr("clGetProgramBuildInfo failed"))));
}

TEST_F(DriverFaults, ASubgroupWidthThatCannotBeAskedForIsTakenAsPinned) {
  opencl::Device device = opencl::driver().devices[0];
  opencl::Queue queue(device);
  Package package = two_additions(Memory::Device);
  package.programs[0].subgroup_size = 16;
  opencl::ProgramCache cache("");
  inject({.call = "clGetExtensionFunctionAddressForPlatform"});
  EXPECT_NO_THROW(opencl::Kernels(package, queue, cache, {}));
  EXPECT_GT(layer.uses["clGetExtensionFunctionAddressForPlatform"], 0);
}

TEST_F(DriverFaults, ASessionWorksAgainAfterAFailedRun) {
  Session session(two_additions(Memory::Device), {.max_launches_in_flight = 2});
  Tensor input = ramp(64, 3);
  opencl::Queue app(opencl::driver().devices[0], static_cast<cl_context>(session.opencl_context()), nullptr);
  for (const char* call : {"clSetKernelArg", "clEnqueueMapBuffer", "clEnqueueUnmapMemObject",
                           "clEnqueueNDRangeKernel", "clFlush", "clWaitForEvents", "clFinish"}) {
    // The kernels must forget this buffer, even if the first attempt to tell them fails.
    session.bind_opencl("y", app.create_buffer(256).get());
    expect_right(session);
    session.unbind("y");
    inject({.call = call});
    EXPECT_THAT([&] { session.run({{"x", input}}); }, ThrowsMessage<DeviceError>(HasSubstr(call)));
    inject({});
    expect_right(session);
  }
}

TEST_F(DriverFaults, SharedMemoryIsMappedAndBoundMemoryIsUsedInPlace) {
  if (!opencl::driver().devices[0].integrated) GTEST_SKIP() << "the device has a memory of its own";
  Session session(two_additions(Memory::Device));
  inject({});
  expect_right(session);
  EXPECT_EQ(layer.uses["clEnqueueMapBuffer"], 2);
  EXPECT_EQ(layer.uses["clEnqueueWriteBuffer"] + layer.uses["clEnqueueReadBuffer"], 0);

  alignas(4096) std::array<float, 64> x{}, y{};
  session.bind("x", std::as_writable_bytes(std::span(x)));
  session.bind("y", std::as_writable_bytes(std::span(y)));
  EXPECT_EQ(layer.uses["clCreateBuffer"], 2);
  for (const int scale : {3, 5}) {
    std::ranges::copy(ramp(64, scale).values<float>(), x.begin());
    session.run({});
    EXPECT_EQ(std::vector<double>(y.begin(), y.end()), two_additions_result(64, scale));
  }
}

TEST_F(DriverFaults, AShortQueueIsLearnt) {
  for (const int limit : {1, 2, 7}) {
    Session session(long_chain(100));
    inject({.queue_limit = limit});
    EXPECT_EQ(session.run({{"x", ramp(64)}}).at("y").values<float>()[5], 505);
    EXPECT_THAT(session.profile(1), testing::Each(testing::Gt(0)));
    inject({.queue_limit = limit});
    EXPECT_EQ(session.run({{"x", ramp(64, 1)}}).at("y").values<float>()[5], 506);
    // Two batches of one are the shortest queue that we keep.
    if (limit > 1) {
      EXPECT_EQ(layer.uses["clEnqueueNDRangeKernel"], 100);
    }
  }
}

TEST_F(DriverFaults, AKernelThatTheDeviceAbortsIsAnError) {
  Session session(two_additions(Memory::Device), {.cache_folder = "", .guarded = true});
  inject({.abort = "add"});
  EXPECT_THAT([&] { session.run({{"x", ramp(64)}}); },
              ThrowsMessage<DeviceError>(AllOf(HasSubstr("CL_EXEC_STATUS_ERROR"), HasSubstr("sum0"))));
}

TEST_F(DriverFaults, ABuiltKernelsLowerLimitIsFoundBeforeAnyLaunch) {
  Package package = two_additions(Memory::Device);
  package.steps[1].launches[0] = {.arguments = {2, 0, 3}, .group_size = {64, 1, 1}};
  inject({.group_limit = 32});
  EXPECT_THAT(
      [&] { Session{package}; },
      ThrowsMessage<LimitError>(AllOf(HasSubstr("sum1"), HasSubstr("64 for CL_KERNEL_WORK_GROUP_SIZE"))));
  EXPECT_EQ(layer.uses["clEnqueueNDRangeKernel"], 0);
}

}  // namespace
}  // namespace tilewright
