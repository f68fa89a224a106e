// What a schedule may know of the machine.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ops/graph.hpp"
#include "runtime/families.hpp"
#include "runtime/source_marks.hpp"

namespace tilewright {

enum class Precision { Fp32, Fp16 };

struct CpuProfile {
  /// The processor's own name for itself; empty when cross-compiling.
  std::string name;
  /// In Halide's words, such as "x86-64-linux" and {"avx2", "fma"}.
  std::string platform;
  std::vector<std::string> features;
  int vector_bytes = 16;
  int vector_registers = 16;
  int threads = 1;

  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
  bool has_vnni() const { return has("avx512_vnni") || has("avx512_zen4"); }
};

/// One schedule library, on one device, with the options that decide which code it generates.
struct Target {
  Library library = Library::Cpu;
  CpuProfile cpu;
  /// For the OpenCL libraries.
  DeviceProfile device;
  int opt_level = 3;
  Precision precision = Precision::Fp32;
  /// At half precision, the layers whose kernels, inputs and outputs stay in float32.
  std::set<std::string> fp32_layers;
  /// The largest output tile that Winograd may use: 4, 2, or 0 to forbid it.
  int winograd_tile = 4;
  /// By workload key, the schedules whose kernels this device's driver has refused. They are not offered
  /// again.
  std::map<std::string, std::set<std::string>> refused_schedules;
  /// By workload key, how often to halve the default tile, because the driver's kernel for it spilled.
  std::map<std::string, int> halvings;
  /// Whether the package holds weights as the model has them, so that its variants can share them.
  bool keeps_sources = false;

  /// Whether activations and weights go into images where they fit.
  bool uses_images() const {
    return library == Library::Adreno && opt_level >= 2 && device.image2d_max_width > 0;
  }
  /// Whether kernels run as groups of threads in a device's own memory, whatever its API.
  bool is_gpu() const { return library != Library::Reference && library != Library::Cpu; }
  bool is_mobile() const { return library == Library::Mali || library == Library::Adreno; }
  /// Whether kernels may use NVIDIA's own instructions, through inline assembly.
  bool has_ptx() const { return library == Library::OpenCl && device.compute_capability >= 3; }
  /// Whether short launches go to the device together, as a Convoy.
  bool has_convoys() const {
    return opt_level >= 3 && has_ptx() && device.compute_capability >= kConvoyCapability;
  }
  bool has_half_arithmetic() const {
    return is_gpu() ? device.has_extension("cl_khr_fp16") : cpu.has("arm_fp16");
  }
};

/// Whether a kernel of these nodes stores its weights, scratch and output as float16.
bool uses_half(const Graph& graph, const Target& target);

/// Whether it also multiplies in float16, and adds there up to ir::kLongestHalfSum terms at a time.
bool computes_half(const Graph& graph, const Target& target);

/// The columns of a panel of weights that several kernels share. The library's usual tiles read whole ones.
int shared_panel(const Target& target);

/// The most threads that a one-dimensional work-group may have.
int64_t largest_group(const DeviceProfile& device);

}  // namespace tilewright
