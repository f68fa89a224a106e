#include "targets/target_string.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/error.hpp"

namespace tilewright {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::vector<Target> resolve(const std::string& text) {
  return resolve_targets(text, {.profile = DeviceProfile{}});
}

TEST(TargetString, TakesTvmSpellingsAndLists) {
  EXPECT_EQ(target_string(resolve("opencl -device=mali, llvm")), "mali,cpu");
  EXPECT_EQ(target_string(resolve("intel_graphics,OpenCL --device=adreno,reference")),
            "intel_gen9,adreno,reference");
}

TEST(TargetString, VectorWidthFollowsTheProcessor) {
  const auto unit = [](const std::string& text) {
    const CpuProfile cpu = resolve(text)[0].cpu;
    return std::pair(cpu.vector_bytes, cpu.vector_registers);
  };
  EXPECT_EQ(unit("cpu -mtriple=aarch64-linux-android"), std::pair(16, 32));
  EXPECT_EQ(unit("cpu -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3"), std::pair(32, 16));
  EXPECT_EQ(unit("cpu -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512"), std::pair(64, 32));
}

TEST(TargetString, ArmCoresAndAttributesGiveTheirFeatures) {
  const auto features = [](const std::string& flags) {
    return resolve("cpu -mtriple=aarch64-linux-gnu " + flags)[0].cpu.features;
  };
  EXPECT_THAT(features("-mcpu=cortex-a53"), ::testing::IsEmpty());
  EXPECT_THAT(features("-mcpu=cortex-a76"), ElementsAre("arm_fp16", "arm_dot_prod"));
  EXPECT_THAT(features("-mcpu=cortex-a76 -mattr=-fullfp16"), ElementsAre("arm_dot_prod"));
  EXPECT_THAT(features("-mattr=+neon,+fullfp16"), ElementsAre("arm_fp16"));
  EXPECT_EQ(target_string(resolve("llvm -mtriple=aarch64-linux-gnu -mattr=+neon,+dotprod,mali")), "cpu,mali");
}

TEST(TargetString, RefusalsSayWhatWasExpected) {
  const auto refuses = [](const std::string& text, const std::string& words) {
    EXPECT_THAT([&] { resolve(text); }, ThrowsMessage<InputError>(HasSubstr(words))) << text;
  };
  refuses("cuda", "unknown target \"cuda\": expected auto, cpu, opencl");
  refuses("cpu,", "unknown target \"\"");
  refuses("cpu -device=mali", "unknown flag -device");
  refuses("opencl mali", "a flag such as -device=mali");
  refuses("cpu -mtriple=aarch64-linux-gnu -mcpu=haswell", "expected one of generic, cortex-a35");
  refuses("cpu -mtriple=aarch64-linux-gnu -mattr=+sve9", "unknown \"+sve9\" in -mattr");
  refuses("cpu -mtriple=x86_64-linux-gnu -mattr=+neon", "-mattr is for aarch64");
  refuses("cpu -mtriple=riscv64-linux-gnu", "expected aarch64-linux-gnu");
}

}  // namespace
}  // namespace tilewright
