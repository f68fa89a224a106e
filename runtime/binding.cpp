#include "runtime/binding.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "runtime/storage.hpp"

namespace tilewright {
namespace {

Binding describe_binding(const Package& package, const std::string& name, size_t bytes) {
  const NamedView* input = find_port(package.inputs, name);
  const NamedView* port = input != nullptr ? input : find_port(package.outputs, name);
  if (port == nullptr) {
    throw InputError("the model has no input or output \"{}\"; its inputs are {}, and its outputs {}", name,
                     list_ports(package.inputs), list_ports(package.outputs));
  }
  if (port->fixed)
    throw InputError("input \"{}\" was fixed when the model was loaded, so it cannot be bound", name);
  const TensorType& type = port->view.type;
  if (!is_static(type.shape))
    throw InputError("the size of \"{}\" depends on the data, so it cannot be bound", name);
  if (static_cast<int64_t>(bytes) < type.bytes()) {
    throw InputError("\"{}\" is {}: expected {} bytes, got {}", name, to_string(type), type.bytes(), bytes);
  }
  return {&port->view, input != nullptr};
}

bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % Tensor::kAlignment == 0;
}

template <typename Value>
Value memory_info(cl_mem memory, cl_mem_info name) {
  return opencl::query<Value>("clGetMemObjectInfo", opencl::driver().clGetMemObjectInfo, memory, name);
}

bool may_overlap(const Binding& one, const Binding& other) {
  if (one.device || other.device) return one.device_root == other.device_root;
  const auto starts_before_end = [](const Binding& first, const Binding& second) {
    return std::less{}(first.host.data(), second.host.data() + second.view->type.bytes());
  };
  return starts_before_end(one, other) && starts_before_end(other, one);
}

}  // namespace

Binding host_binding(const Package& package, const std::string& name, std::span<std::byte> memory) {
  Binding binding = describe_binding(package, name, memory.size());
  binding.host = memory;
  binding.is_usable = is_aligned(memory.data());
  return binding;
}

Binding device_binding(const Package& package, const std::string& name, cl_mem memory, cl_context context) {
  if (context == nullptr)
    throw InputError("cannot bind a cl_mem to \"{}\": the package does not use OpenCL", name);
  if (memory == nullptr || memory_info<cl_context>(memory, CL_MEM_CONTEXT) != context ||
      memory_info<cl_mem_object_type>(memory, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER) {
    throw InputError("cannot bind \"{}\": expected a cl_mem buffer of the session's context", name);
  }
  Binding binding = describe_binding(package, name, memory_info<size_t>(memory, CL_MEM_SIZE));
  auto* const parent = memory_info<cl_mem>(memory, CL_MEM_ASSOCIATED_MEMOBJECT);
  binding.device_root = parent != nullptr ? parent : memory;

  // What a kernel does against a buffer's flags is undefined. A later kernel may read an output.
  const BufferId buffer = binding.view->buffer;
  const bool is_read = binding.is_input || std::ranges::any_of(package.steps, [&](const Step& step) {
                         return std::ranges::count(step.inputs, buffer, &View::buffer) > 0;
                       });
  const auto flags = memory_info<cl_mem_flags>(memory, CL_MEM_FLAGS);
  binding.is_usable = (!is_read || (flags & CL_MEM_WRITE_ONLY) == 0) &&
                      (binding.is_input || (flags & CL_MEM_READ_ONLY) == 0) &&
                      is_aligned(memory_info<void*>(memory, CL_MEM_HOST_PTR));
  opencl::check(opencl::driver().clRetainMemObject(memory), "clRetainMemObject");
  binding.device.reset(memory);
  return binding;
}

bool fits_in_place(const Package& package, const Binding& binding,
                   const std::map<std::string, Binding>& others) {
  const View& view = *binding.view;
  const Buffer& buffer = package.buffers[view.buffer];
  const auto uses_buffer = [&](const NamedView& port) { return port.view.buffer == view.buffer; };
  const auto ports = std::ranges::count_if(package.inputs, uses_buffer) +
                     std::ranges::count_if(package.outputs, uses_buffer);
  // Kernels take it that what they write is nothing that they read.
  const bool is_aliased = std::ranges::any_of(others, [&](const auto& named) {
    const Binding& other = named.second;
    return other.in_place && !(binding.is_input && other.is_input) && may_overlap(binding, other);
  });
  return binding.is_usable && !is_aliased &&
         buffer.memory == (binding.device ? Memory::Device : Memory::Host) && buffer.image_width == 0 &&
         ports == 1 && !buffer.constant && is_contiguous(view) && buffer.bytes() == view.type.bytes();
}

const NamedView* find_port(const std::vector<NamedView>& ports, const std::string& name) {
  const auto found =
      std::find_if(ports.begin(), ports.end(), [&](const NamedView& port) { return port.name == name; });
  return found == ports.end() ? nullptr : &*found;
}

std::string list_ports(const std::vector<NamedView>& ports) {
  std::string text;
  for (const NamedView& port : ports)
    text += fmt::format("{}\"{}\" {}", text.empty() ? "" : ", ", port.name, to_string(port.view.type));
  return text.empty() ? "none" : text;
}

}  // namespace tilewright
