// What run_package.c, which the deployment tests run, leaves out.
#include "runtime/c_api.h"

#include <gmock/gmock.h>

#include "runtime/opencl/queue.hpp"
#include "runtime/package_file.hpp"
#include "runtime/packages.hpp"

namespace tilewright {
namespace {

using testing::HasSubstr;

class CApi : public testing::Test {
 protected:
  void open(Memory memory, const tw_session_options* options = nullptr) {
    const std::string bytes = package_to_bytes(two_additions(memory));
    ASSERT_EQ(tw_package_from_memory(bytes.data(), bytes.size(), &package), TW_OK);
    ASSERT_EQ(tw_session_create(package, options, &session), TW_OK) << tw_last_error();
  }

  void TearDown() override {
    tw_package_free(package);
    tw_session_free(session);
  }

  tw_package* package = nullptr;
  tw_session* session = nullptr;
};

TEST_F(CApi, CountsPortsAndRefusesOnePastTheLast) {
  open(Memory::Host);
  EXPECT_EQ(tw_input_count(package), 1);
  EXPECT_EQ(tw_output_count(package), 1);
  tw_tensor info{};
  EXPECT_EQ(tw_output_info(package, 1, &info), TW_BAD_INPUT);
  EXPECT_EQ(tw_session_opencl_context(session), nullptr);
}

TEST_F(CApi, ForgetsMemoryThatIsUnbound) {
  open(Memory::Host);
  Tensor input = ramp(64);
  ASSERT_EQ(tw_session_bind(session, "x", input.bytes().data(), input.bytes().size()), TW_OK);
  EXPECT_EQ(tw_session_run(session), TW_OK);
  EXPECT_EQ(tw_session_unbind(session, "x"), TW_OK);
  EXPECT_EQ(tw_session_run(session), TW_BAD_INPUT);
  EXPECT_THAT(tw_last_error(), HasSubstr("neither set nor bound"));
}

TEST_F(CApi, RunsOnTheCallersContextAndBuffer) {
  if (list_devices().empty()) GTEST_SKIP() << "no OpenCL driver";
  opencl::Queue queue(opencl::driver().devices[0]);
  const tw_session_options options = {.size = sizeof options, .opencl_context = queue.context()};
  open(Memory::Device, &options);
  EXPECT_EQ(tw_session_opencl_context(session), queue.context());
  const auto input = queue.create_buffer(256);
  queue.write(input.get(), 0, ramp(64, 2).bytes());
  ASSERT_EQ(tw_session_bind_opencl(session, "x", input.get()), TW_OK);
  ASSERT_EQ(tw_session_run(session), TW_OK);
  tw_tensor output{};
  ASSERT_EQ(tw_session_output(session, "y", &output), TW_OK);
  const auto* values = static_cast<const float*>(output.data);
  EXPECT_EQ(std::vector<double>(values, values + output.shape[0]), two_additions_result(64, 2));
}

}  // namespace
}  // namespace tilewright
