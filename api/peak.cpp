#include "api/peak.hpp"

#include <algorithm>
#include <array>
#include <future>

#include "core/error.hpp"
#include "core/timing.hpp"

namespace tilewright {
namespace {

/// Independent chains of multiply-adds: enough to hide their latency, and few enough for 16 registers.
constexpr int kChains = 12;

using Float4 [[gnu::vector_size(16)]] = float;
using Float8 [[gnu::vector_size(32)]] = float;
using Float16 [[gnu::vector_size(64)]] = float;

/// Returns the operations done.
template <typename Vector>
[[gnu::always_inline]] inline double multiply_add() {
  constexpr int kSteps = 100'000;
  constexpr int kLanes = sizeof(Vector) / sizeof(float);
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  std::array<Vector, kChains> chains;
  for (Vector& chain : chains) chain = Vector{} + opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  Vector sum{};
  for (const Vector& chain : chains) sum += chain;
  for (int lane = 0; lane < kLanes; ++lane) opaque = sum[lane];
  return 2.0 * kLanes * kChains * kSteps;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double multiply_add_avx512() { return multiply_add<Float16>(); }
[[gnu::target("avx2,fma")]] double multiply_add_avx2() { return multiply_add<Float8>(); }
#endif

double multiply_add_widest() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return multiply_add_avx512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return multiply_add_avx2();
#endif
  return multiply_add<Float4>();
}

}  // namespace

double measure_processor_peak(int threads) {
  // Bursts far shorter than a time slice, so that most are not interrupted even on a busy machine.
  const auto measure_thread = [] {
    std::vector<double> rates(400);
    for (double& rate : rates) {
      const Stopwatch watch;
      const double operations = multiply_add_widest();
      rate = operations / watch.milliseconds() / 1e6;
    }
    return quantile(rates, 0.75);
  };
  std::vector<std::future<double>> results(threads);
  for (auto& result : results) result = std::async(std::launch::async, measure_thread);
  double peak = 0;
  for (auto& result : results) peak += result.get();
  return peak;
}

double measure_opencl_peak(const DeviceProfile& device, Runner& runner, const SessionOptions& options) {
  constexpr int kSteps = 512, kGroupsPerUnit = 64;
  // A GPU runs work-items side by side, and a processor needs wide vectors.
  const int lanes = device.kind == DeviceKind::Cpu ? 8 : 2;
  const int64_t group = std::min<int64_t>(64, device.max_work_group_size);
  const int64_t groups = kGroupsPerUnit * device.compute_units;

  std::string declarations, step, sum = "factor";
  for (int chain = 0; chain < kChains; ++chain) {
    declarations += fmt::format("float{} c{} = factor + {}.0f;\n", lanes, chain, chain);
    step += fmt::format("c{0} = c{0} * factor + factor;\n", chain);
    sum += fmt::format(" + c{}", chain);
  }
  const std::string source = fmt::format(
      "__kernel void peak(__global float{0}* values) {{\n"
      "const float{0} factor = (float{0})(0.5f / (1.0f + get_global_id(0)));\n{1}"
      "for (int step = 0; step < {2}; ++step) {{\n{3}{3}{3}{3}}}\n"
      "values[get_global_id(0)] = {4};\n}}\n",
      lanes, declarations, kSteps / 4, step, sum);

  const TensorType type{DType::Float32, {groups * group * lanes}};
  const View values{0, type, Layout::dense(type)};
  const Launch launch{.arguments = {0}, .groups = {groups, 1, 1}, .group_size = {group, 1, 1}};
  Package package{.target = "opencl",
                  .device = device,
                  .buffers = {{.memory = Memory::Device, .elements = type.shape[0], .pool = 0}},
                  .programs = {{.runs_on = Memory::Device, .entry = "peak", .source = source}},
                  .steps = {{.target = "opencl", .outputs = {values}, .launches = {launch}}}};
  package.outputs = {{"values", values}};
  runner.load(package, options);
  const double milliseconds = runner.measure({.effort_ms = 200}).milliseconds;
  return 2.0 * kChains * kSteps * static_cast<double>(type.shape[0]) / milliseconds / 1e6;
}

}  // namespace tilewright
