// What a schedule may know of the machine.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ops/graph.hpp"
#include "runtime/device.hpp"

namespace tilewright {

enum class Library { Reference, Cpu, OpenCl, IntelGen9, Mali, Adreno };

/// The name that target strings use, such as "intel_gen9".
std::string_view to_string(Library library);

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

  /// Whether activations and weights go into images where they fit.
  bool uses_images() const {
    return library == Library::Adreno && opt_level >= 2 && device.image2d_max_width > 0;
  }
  bool uses_opencl() const { return library != Library::Reference && library != Library::Cpu; }
};

/// Whether a kernel of these nodes stores its weights, scratch and output as float16.
bool uses_half(const Graph& graph, const Target& target);

/// The most threads that a one-dimensional work-group may have.
int64_t largest_group(const DeviceProfile& device);

}  // namespace tilewright
