#include "runtime/binding.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "runtime/storage.hpp"

namespace tilewright {
namespace {

Binding describe_binding(const Entry& entry, const std::string& name, size_t bytes) {
  const NamedView* input = find_port(entry.inputs, name);
  const NamedView* port = input != nullptr ? input : find_port(entry.outputs, name);
  if (port == nullptr) {
    throw InputError("the model has no input or output \"{}\"; its inputs are {}, and its outputs {}", name,
                     list_ports(entry.inputs), list_ports(entry.outputs));
  }
  if (port->fixed)
    throw InputError("input \"{}\" was fixed when the model was loaded, so it cannot be bound", name);
  const TensorType& type = port->view.type;
  if (!type.is_bounded())
    throw InputError("the size of \"{}\" depends on the data, so it cannot be bound", name);
  if (type.live.empty() && static_cast<int64_t>(bytes) < type.bytes()) {
    throw InputError("\"{}\" is {}: expected {} bytes, got {}", name, to_string(type), type.bytes(), bytes);
  }
  return {&port->view, input != nullptr, type, std::min<size_t>(bytes, type.largest().bytes())};
}

bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % Tensor::kAlignment == 0;
}

bool may_overlap(const Binding& one, const Binding& other) {
  if (one.device || other.device) return one.device_root == other.device_root;
  const auto starts_before_end = [](const Binding& first, const Binding& second) {
    return std::less{}(first.host.data(), second.host.data() + second.bytes);
  };
  return starts_before_end(one, other) && starts_before_end(other, one);
}

}  // namespace

Binding host_binding(const Package& package, const Entry& entry, const std::string& name,
                     std::span<std::byte> memory, Gpu* gpu) {
  Binding binding = describe_binding(entry, name, memory.size());
  binding.host = memory.first(binding.bytes);
  if (package.buffers[binding.view->buffer].memory == Memory::Device)
    binding.borrowed = gpu->borrow(binding.host);
  binding.is_usable = is_aligned(memory.data());
  return binding;
}

Binding device_binding(const Package& package, const Entry& entry, const std::string& name, void* memory,
                       Gpu* gpu) {
  if (gpu == nullptr)
    throw InputError("cannot bind a cl_mem to \"{}\": the package does not use OpenCL", name);
  ForeignBuffer foreign;
  try {
    foreign = gpu->adopt(memory);
  } catch (const InputError& error) {
    throw InputError("cannot bind \"{}\": {}", name, error.what());
  }
  Binding binding = describe_binding(entry, name, foreign.bytes);
  binding.device = foreign.memory;
  binding.device_root = foreign.root;

  // What a kernel does against a buffer's flags is undefined. A later kernel may read an output.
  const BufferId buffer = binding.view->buffer;
  const bool is_read = binding.is_input || std::ranges::any_of(package.steps, [&](const Step& step) {
                         return std::ranges::count(step.inputs, buffer, &View::buffer) > 0;
                       });
  binding.is_usable = (!is_read || foreign.is_readable) && (binding.is_input || foreign.is_writable);
  return binding;
}

bool fits_in_place(const Package& package, const Binding& binding,
                   const std::map<std::string, Binding>& others) {
  const View& view = *binding.view;
  const Buffer& buffer = package.buffers[view.buffer];
  const auto ports = std::ranges::count(port_buffers(package), view.buffer);
  // Kernels take it that what they write is nothing that they read.
  const bool is_aliased = std::ranges::any_of(others, [&](const auto& named) {
    const Binding& other = named.second;
    return other.in_place && !(binding.is_input && other.is_input) && may_overlap(binding, other);
  });
  return binding.is_usable && !is_aliased &&
         buffer.memory == (binding.device || binding.borrowed ? Memory::Device : Memory::Host) &&
         buffer.image_width == 0 && ports == 1 && !buffer.constant && is_contiguous(view) &&
         view.layout.offset == 0 && buffer.bytes() == static_cast<int64_t>(binding.bytes);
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
