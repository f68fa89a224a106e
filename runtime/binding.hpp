// The caller's own memory for an input or an output, and whether kernels can use it where it lies.
#pragma once

#include <span>

#include "runtime/opencl/driver.hpp"
#include "runtime/package.hpp"

namespace tilewright {

struct Binding {
  const View* view = nullptr;
  bool is_input = false;
  std::span<std::byte> host;
  opencl::Handle<cl_mem> device;
  /// The cl_mem that `device` is, or is a part of.
  cl_mem device_root = nullptr;
  /// Whether the memory is aligned for kernels, and allows them the access that they need.
  bool is_usable = false;
  /// True if kernels use the memory itself; otherwise it is copied at each run.
  bool in_place = false;
};

// An unknown name, or too little memory, is an InputError.

Binding host_binding(const Package& package, const std::string& name, std::span<std::byte> memory);
Binding device_binding(const Package& package, const std::string& name, cl_mem memory, cl_context context);

/// Whether kernels can use the binding's memory in place, beside these other bindings.
bool fits_in_place(const Package& package, const Binding& binding,
                   const std::map<std::string, Binding>& others);

/// Null if there is none of that name.
const NamedView* find_port(const std::vector<NamedView>& ports, const std::string& name);

/// For messages, such as `"x" float32[64], "y" int64[2]`.
std::string list_ports(const std::vector<NamedView>& ports);

}  // namespace tilewright
