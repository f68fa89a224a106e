#include "targets/opencl/ptx.hpp"

#include <fmt/format.h>

#include "runtime/source_marks.hpp"

namespace tilewright::targets {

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

std::string allow_registers(Source& source, int registers, const std::string& attribute) {
  source.require(
      fmt::format("{}{}\n#ifdef __NV_CL_C_VERSION\n#define GROUP_SIZE\n#else\n#define GROUP_SIZE {}\n#endif",
                  kRegistersLine, registers, attribute));
  return "GROUP_SIZE";
}

void ask_ahead(Source& source, const std::string& buffer, int64_t bytes) {
  source.require(R"(void ask_ahead(__global const void* buffer, uint bytes) {
#ifdef __NV_CL_C_VERSION
#pragma unroll 1
  for (uint at = (uint)get_global_id(0) * 128; at < bytes; at += (uint)get_global_size(0) * 128)
    asm volatile("prefetch.global.L2 [%0];" :: "l"((__global const char*)buffer + at));
#endif
})");
  source.line(fmt::format("ask_ahead({}, {});", buffer, bytes));
}

}  // namespace tilewright::targets
