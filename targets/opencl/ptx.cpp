#include "targets/opencl/ptx.hpp"

#include <fmt/format.h>

#include "runtime/source_marks.hpp"

namespace tilewright::targets {
namespace {

constexpr const char* kAskFor = R"(void ask_for(__global const void* address) {
#ifdef __NV_CL_C_VERSION
  asm volatile("prefetch.global.L2 [%0];" :: "l"(address));
#endif
})";

}  // namespace

void define_exchange(Source& source) {
  source.require(R"(float warp_exchange(__local uint* exchange, float own, int bit) {
#ifdef __NV_CL_C_VERSION
  float other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(own), "r"(bit));
  return other;
#else
  barrier(CLK_LOCAL_MEM_FENCE);
  exchange[get_local_id(0)] = as_uint(own);
  barrier(CLK_LOCAL_MEM_FENCE);
  return as_float(exchange[get_local_id(0) ^ bit]);
#endif
})");
}

void define_decay(Source& source) {
  source.require(R"(float decay(float x) {
#ifdef __NV_CL_C_VERSION
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * M_LOG2E_F));
  return result;
#else
  return exp(x);
#endif
})");
}

std::string registers_line(int registers) { return fmt::format("{}{}", kRegistersLine, registers); }

std::string allow_registers(Source& source, int registers, const std::string& attribute) {
  source.require(
      fmt::format("{}\n#ifdef __NV_CL_C_VERSION\n#define GROUP_SIZE\n#else\n#define GROUP_SIZE {}\n#endif",
                  registers_line(registers), attribute));
  return "GROUP_SIZE";
}

void ask_ahead(Source& source, const std::string& buffer, int64_t bytes, const std::string& group,
               const std::string& groups) {
  source.require(kAskFor);
  source.require(R"(void ask_ahead(__global const void* buffer, uint bytes, uint group, uint groups) {
#ifdef __NV_CL_C_VERSION
  const uint threads = get_local_size(0);
#pragma unroll 1
  for (uint at = (group * threads + (uint)get_local_id(0)) * 128; at < bytes; at += groups * threads * 128)
    ask_for((__global const char*)buffer + at);
#endif
})");
  source.line(fmt::format("ask_ahead({}, {}, {}, {});", buffer, bytes, group, groups));
}

void ask_for(Source& source, const std::string& address) {
  source.require(kAskFor);
  source.line(fmt::format("ask_for({});", bare(address)));
}

// The count starts again from 0 by itself, so no launch depends on what the host thinks it holds. A wait that
// outlasts any kernel ends the launch with an error.
void define_turns(Source& source) {
  source.require(R"(void keep_threads(uint threads) {
#ifdef __NV_CL_C_VERSION
  if (get_local_id(0) >= threads) asm volatile("exit;");
#endif
}
void await_turn(__global uint* ended, uint earlier) {
#ifdef __NV_CL_C_VERSION
  for (uint seen = 0, looks = 0; get_local_id(0) == 0 && seen < earlier; ++looks) {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(ended) : "memory");
    if (looks == 1u << 27) asm volatile("trap;");
  }
#else
  while (get_local_id(0) == 0 && atomic_or(ended, 0) < earlier) continue;
#endif
  barrier(CLK_GLOBAL_MEM_FENCE);
}
void end_turn(__global uint* ended) {
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) != 0) return;
  const uint last = get_num_groups(0) - 1;
#ifdef __NV_CL_C_VERSION
  asm volatile("red.release.gpu.global.inc.u32 [%0], %1;" :: "l"(ended), "r"(last) : "memory");
#else
  if (atomic_inc(ended) == last) atomic_xchg(ended, 0);
#endif
})");
}

}  // namespace tilewright::targets
