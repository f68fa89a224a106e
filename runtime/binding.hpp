// The caller's own memory for an input or an output, and whether kernels can use it where it lies.
#pragma once

#include <span>

#include "runtime/gpu.hpp"

namespace tilewright {

struct Binding {
  const View* view = nullptr;
  bool is_input = false;
  /// For an input, the type of what the memory holds. It is live until the caller has given its shape.
  TensorType type;
  size_t bytes = 0;
  std::span<std::byte> host;
  GpuMemory device;
  /// The buffer that `device` is, or is a part of.
  const void* device_root = nullptr;
  /// `host` as the device's buffer, where the two share memory.
  GpuMemory borrowed;
  /// Whether the memory is aligned for kernels, and allows them the access that they need.
  bool is_usable = false;
  /// True if kernels use the memory itself; otherwise it is copied at each run.
  bool in_place = false;
};

// An unknown name, or too little memory for a fixed size, is an InputError.

Binding host_binding(const Package& package, const Entry& entry, const std::string& name,
                     std::span<std::byte> memory, Gpu* gpu);
Binding device_binding(const Package& package, const Entry& entry, const std::string& name, void* memory,
                       Gpu* gpu);

/// Whether kernels can use the binding's memory in place, beside these other bindings.
bool fits_in_place(const Package& package, const Binding& binding,
                   const std::map<std::string, Binding>& others);

/// Null if there is none of that name.
const NamedView* find_port(const std::vector<NamedView>& ports, const std::string& name);

/// For messages, such as `"x" float32[64], "y" int64[2]`.
std::string list_ports(const std::vector<NamedView>& ports);

}  // namespace tilewright
