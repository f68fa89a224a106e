#include "schedules/machine.hpp"

#include <algorithm>

namespace tilewright::schedules {
namespace {

// clang-format off
constexpr Machine kProcessor = {.launch = 2000, .streaming_rate = 10};
//                            warp warps issue registers  local latency launch cache stream granule most pairs addresses hoists last cache
// Fitted on an H100. It also stands for any family that is not listed.
constexpr Machine kDiscrete = {32,   64,  4,    65536,    2e5,   450,    5000,  28,   12};
// The same, where the host takes longer to queue a small kernel than the device takes to run it.
constexpr Machine kNvidia = [] {
  Machine machine = kDiscrete;
  machine.launch = 9000;
  machine.exchanging_threads = machine.warp;
  machine.waits_at_branches = machine.slices_finely = true;
  return machine;
}();
// Midgard has no warps. Each of its two pipes takes one vector of four a cycle.
constexpr Machine kMidgard =  { 1,  256,  8,     4096,  32768,   100,    8000,  16,    3,    16,     64, true,  20,      true,  256e3};
constexpr Machine kBifrost =  { 8,   96,  3,    24576,  32768,   100,    8000,  16,    4,    32,     64, true,  16,      false, 256e3};
constexpr Machine kValhall =  {16,   64,  2,    32768,  32768,   100,    8000,  32,    4,    32,     64, true,  16,      false, 512e3};
constexpr Machine kMaliG610 = {16,  128,  4,    65536,  32768,   100,    8000,  32,    4,    32,     64, true,  16,      false,   1e6};
// From the G615 and G715 on, and all of the 5th generation.
constexpr Machine kMali5th =  {16,  128,  8,    65536,  32768,   100,    8000,  64,    4,    32,     64, true,  16,      false,   1e6};
constexpr Machine kAdreno5 =  {32,   16,  2,    12288,  32768,   150,    8000,  32,    6,     4,    192, false, 16,      true,  128e3};
constexpr Machine kAdreno6 =  {64,   16,  2,    32768,  32768,   150,    8000,  64,   12,     4,    192, false, 16,      true,  256e3};
constexpr Machine kAdreno7 =  {64,   16,  2,    49152,  32768,   150,    8000,  64,   12,     4,    192, false, 16,      true,  512e3};
constexpr Machine kAdreno8 =  {64,   16,  2,    49152,  32768,   150,    8000,  64,    6,     4,    192, false, 16,      true,    1e6};
// A compute unit is one execution unit, with its share of its subslice's local memory. Each hardware thread
// has 128 registers of 32 bytes, which are 64 values for each thread of a subgroup of 16.
constexpr Machine kGen9 =     {16,    7,  1,     7168,   8192,   300,   10000,   8,    1,    64,     64, true,  16,      false, 512e3};
constexpr Machine kGen12 =    {16,    7,  1,     7168,   8192,   300,   10000,   8,  0.5,    64,     64, true,  16,      false,   3e6};
constexpr Machine kArc =      {16,    8,  1,     8192,   8192,   400,   10000,   8,  0.5,    64,     64, true,  16,      false,   4e6};
// clang-format on

}  // namespace

int Machine::threads_with(int needed) const {
  const int given = (needed + register_granule - 1) / register_granule * register_granule;
  return std::min(resident_warps, static_cast<int>(registers) / (given * warp)) * warp;
}

int Machine::groups_with(int needed, int threads, int64_t local_bytes_needed) const {
  int groups = threads_with(needed) / threads;
  if (local_bytes > 0 && local_bytes_needed > 0)
    groups = std::min(groups, static_cast<int>(local_bytes / static_cast<double>(local_bytes_needed)));
  return std::max(groups, 1);
}

const Machine& machine_of(const Target& target) {
  if (!target.is_gpu()) return kProcessor;
  switch (family_of(target.device, target.library)) {
    case GpuFamily::Midgard: return kMidgard;
    case GpuFamily::Bifrost: return kBifrost;
    case GpuFamily::Valhall: return kValhall;
    case GpuFamily::MaliG610: return kMaliG610;
    case GpuFamily::Mali5th: return kMali5th;
    case GpuFamily::Adreno5: return kAdreno5;
    case GpuFamily::Adreno6: return kAdreno6;
    case GpuFamily::Adreno7: return kAdreno7;
    case GpuFamily::Adreno8: return kAdreno8;
    case GpuFamily::Gen9: return kGen9;
    case GpuFamily::Gen12: return kGen12;
    case GpuFamily::Arc: return kArc;
    default: return target.has_ptx() ? kNvidia : kDiscrete;
  }
}

double streaming_cycles(const Target& target, double bytes) {
  const Machine& machine = machine_of(target);
  return machine.launch + bytes / (machine.streaming_rate *
                                   (target.is_gpu() ? target.device.compute_units : target.cpu.threads));
}

}  // namespace tilewright::schedules
