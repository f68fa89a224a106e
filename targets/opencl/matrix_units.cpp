#include "targets/opencl/matrix_units.hpp"

#include <fmt/format.h>

#include <map>

#include "ir/intrinsics.hpp"
#include "runtime/dot_units.hpp"

namespace tilewright::targets {
namespace {

// The instruction wants other places along the depth than a thread's run of eight. Both operands are shuffled
// alike, so the sum is the same. The stand-in follows the layout of the fragments in the PTX manual.
// The words of two rows must alternate in four registers. NVIDIA's assembler would move them there anew for
// each instruction, unless an operation such as `own_register` has made them.
constexpr const char* kNvidia = R"(#ifndef __NV_CL_C_VERSION
__attribute__((noinline)) float4 mma_terms(__local half* warp, int lane) {
  float terms[4] = {0, 0, 0, 0};
  for (int term = 0; term < 32; ++term) {
    const int sum = term / 8, owner = term % 4, high = term / 4 % 2;
    const int row = 6 * (lane / 4 * 4 + owner) + 2 * high + sum / 2;
    const int column = 6 * ((lane % 4 * 2 + sum % 2) * 4 + owner) + 4 + high;
    terms[sum] += dot(vload_half2(row, warp), vload_half2(column, warp));
  }
  return vload4(0, terms);
}
#endif
float4 mma_step(__local uint* exchange, uint4 a, uint2 b, float4 sums) {
#ifdef __NV_CL_C_VERSION
  float s0 = sums.s0, s1 = sums.s1, s2 = sums.s2, s3 = sums.s3;
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
               : "+f"(s0), "+f"(s1), "+f"(s2), "+f"(s3) : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
  return (float4)(s0, s1, s2, s3);
#else
  __local uint* const warp = exchange + get_local_id(0) / 32 * 32 * 6;
  const int lane = get_local_id(0) % 32;
  barrier(CLK_LOCAL_MEM_FENCE);
  vstore4(a, 0, warp + 6 * lane);
  vstore2(b, 0, warp + 6 * lane + 4);
  barrier(CLK_LOCAL_MEM_FENCE);
  return sums + mma_terms((__local half*)warp, lane);
#endif
}
uint own_register(uint word) {
#ifdef __NV_CL_C_VERSION
  asm("prmt.b32 %0, %0, %0, 0x3210;" : "+r"(word));
#endif
  return word;
}
uint4 mma_rows(uint2 upper, uint2 lower) {
  return (uint4)(own_register(upper.s0), own_register(lower.s0), own_register(upper.s1), own_register(lower.s1));
}
float8 nvidia_mma(__local uint* exchange, uint4 upper, uint4 lower, uint4 left, uint4 right, float8 sums) {
  const uint4 first = mma_rows(upper.lo, lower.lo), second = mma_rows(upper.hi, lower.hi);
  float4 l = mma_step(exchange, first, left.lo, sums.s0145);
  float4 r = mma_step(exchange, first, right.lo, sums.s2367);
  l = mma_step(exchange, second, left.hi, l);
  r = mma_step(exchange, second, right.hi, r);
  return (float8)(l.lo, r.lo, l.hi, r.hi);
})";

constexpr const char* kHalfPair = R"(uint half_pair(float low, float high) {
  uint word;
#ifdef __NV_CL_C_VERSION
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#else
  vstore_half2((float2)(low, high), 0, (half*)&word);
#endif
  return word;
})";

constexpr const char* kHalvesOf = R"(uint halves_of(uint first, uint second, int high) {
  const ushort2 a = as_ushort2(first), b = as_ushort2(second);
  return as_uint(high ? (ushort2)(a.s1, b.s1) : (ushort2)(a.s0, b.s0));
})";

}  // namespace

void define_matrix_call(Source& source, const std::string& unit) {
  static const std::map<std::string, const char*> kDefinitions = {{"nvidia_mma", kNvidia}};
  source.require(kDefinitions.at(unit));
}

void define_dot(Source& source, const std::string& call) {
  for (const DotUnit& unit : kDotUnits) {
    const bool is_unsigned = call == ir::dot_call(unit.name, true);
    if (!is_unsigned && call != ir::dot_call(unit.name, false)) continue;
    if (unit.is_extension()) source.require_extension(std::string(unit.macro));
    const auto body = [&](const DotUnit& of) {
      return "  " + fmt::format(fmt::runtime(of.body), is_unsigned ? "u" : "", is_unsigned ? "u" : "s") +
             "\n";
    };
    // The same source then serves a stand-in, and Mesa's drivers for the same GPU.
    std::string text = body(kPlainDot);
    if (!unit.macro.empty()) {
      const std::string khronos =
          unit.name == kKhronosDot.name
              ? ""
              : fmt::format("#elif defined({})\n{}", kKhronosDot.macro, body(kKhronosDot));
      text = fmt::format("#if defined({})\n{}{}#else\n{}#endif\n", unit.macro, body(unit), khronos, text);
    }
    source.require(fmt::format("int {}(int a, int b, int total) {{\n{}}}", call, text));
  }
}

void define_half_call(Source& source, const std::string& call) {
  if (call == ir::kHalfPairCall) source.require(kHalfPair);
  if (call == ir::kHalvesOfCall) source.require(kHalvesOf);
}

int exchange_words(int threads, bool multiplies) { return (multiplies ? 6 : 1) * threads; }

void declare_exchange(Source& source, int words) {
  source.line("#ifdef __NV_CL_C_VERSION");
  source.line("__local uint* const exchange = 0;");
  source.line("#else");
  source.line(fmt::format("__local uint exchange[{}];", words));
  source.line("#endif");
}

}  // namespace tilewright::targets
