#include "runtime/ports.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "runtime/index_checks.hpp"

namespace tilewright {
namespace {

std::string subject(const std::string& input) { return fmt::format("input \"{}\"", input); }

/// An input with a range lies densely, at whatever size it has.
View place_for(const NamedView& input, const TensorType& type) {
  return input.view.type.live.empty() ? input.view : View{input.view.buffer, type, Layout::dense(type)};
}

void expect_room(const std::string& name, const Binding& binding, const TensorType& type) {
  if (static_cast<int64_t>(binding.bytes) < type.bytes())
    throw InputError("\"{}\" is {}, which takes {} bytes, but {} are bound", name, to_string(type),
                     type.bytes(), binding.bytes);
}

}  // namespace

void Ports::set_inputs(const TensorMap& inputs, bool wait) {
  const std::vector<NamedView>& ports = entry_.inputs;
  for (const auto& [name, tensor] : inputs) {
    const NamedView* port = find_port(ports, name);
    if (port == nullptr)
      throw InputError("the model has no input \"{}\"; expected {}", name, list_ports(ports));
    if (tensor.type() != port->view.type) SizeReader().read(subject(name), port->view.type, tensor.type());
    if (port->fixed) check_fixed_input(name, *port->fixed, tensor);
    check_indices(*port, tensor);
    if (bindings_.contains(name)) throw InputError("input \"{}\" is bound, and takes no other value", name);
  }
  for (const NamedView& port : ports) {
    if (!inputs.contains(port.name) && !bindings_.contains(port.name) && !port.fixed)
      throw InputError("input \"{}\" is missing; expected {}", port.name, list_ports(ports));
  }
  for (const auto& [name, tensor] : inputs) {
    const NamedView& port = *find_port(ports, name);
    executor_.storage().write(preset.empty() ? place_for(port, tensor.type()) : port.view.at(preset), tensor,
                              wait);
    given_[name] = tensor.type();
  }
}

void Ports::bind(const std::string& name, Binding binding) {
  unbind(name);
  binding.in_place = fits_in_place(executor_.package(), binding, bindings_);
  if (!binding.in_place) binding.borrowed.reset();
  const Binding& kept = bindings_[name] = std::move(binding);
  if (!kept.in_place) return;
  executor_.replace(kept.view->buffer, kept.device     ? kept.device.get()
                                       : kept.borrowed ? kept.borrowed.get()
                                                       : kept.host.data());
}

void Ports::set_shape(const std::string& name, const Shape& shape) {
  const auto bound = bindings_.find(name);
  if (bound == bindings_.end() || !bound->second.is_input)
    throw InputError("\"{}\" is no bound input, so it takes no shape", name);
  Binding& binding = bound->second;
  const TensorType type{binding.type.dtype, shape};
  SizeReader().read(subject(name), binding.view->type, type);
  expect_room(name, binding, type);
  binding.type = type;
}

void Ports::unbind(const std::string& name) {
  given_.erase(name);
  const auto removed = bindings_.extract(name);
  if (removed.empty() || !removed.mapped().in_place) return;
  executor_.replace(removed.mapped().view->buffer, nullptr);
}

const TensorType* Ports::type_of(const NamedView& input) const {
  if (const auto bound = bindings_.find(input.name); bound != bindings_.end()) return &bound->second.type;
  const auto given = given_.find(input.name);
  return given != given_.end() ? &given->second : input.fixed ? &input.fixed->type() : nullptr;
}

SizeReader Ports::read_sizes() const {
  SizeReader reader;
  for (const NamedView& port : entry_.inputs) {
    const TensorType* type = type_of(port);
    if (type == nullptr) throw InputError("input \"{}\" has been neither set nor bound", port.name);
    if (!type->live.empty())
      throw InputError("input \"{}\" is {}, so set its shape after you bind it", port.name, to_string(*type));
    if (preset.empty() && !port.view.type.live.empty())
      reader.read(subject(port.name), port.view.type, *type);
  }
  reader.values.insert(preset.begin(), preset.end());
  return reader;
}

void Ports::before_steps() {
  for (const NamedView& port : entry_.inputs) {
    if (const TensorType& declared = port.view.type;
        !declared.live.empty() && declared.at(executor_.sizes()) != *type_of(port))
      throw InputError("input \"{}\": beside the other inputs, expected {}, got {}", port.name,
                       to_string(declared.at(executor_.sizes())), to_string(*type_of(port)));
    if (port.fixed) executor_.storage().write(port.view, *port.fixed);
    const auto bound = bindings_.find(port.name);
    if (bound == bindings_.end()) continue;
    const Binding& binding = bound->second;
    if (port.indexed_extent > 0) check_indices(port, bound_value(binding));
    if (!binding.in_place) executor_.storage().write(port.view.at(executor_.sizes()), bound_value(binding));
    if (binding.borrowed) executor_.gpu()->write(binding.borrowed.get(), 0, binding.host, /*wait=*/true);
  }
}

void Ports::after_steps() {
  for (const auto& [name, binding] : bindings_) {
    if (binding.is_input || (binding.in_place && !binding.borrowed)) continue;
    executor_.finish();
    expect_room(name, binding, binding.view->type.at(executor_.sizes()));
    binding.borrowed ? executor_.gpu()->read(binding.borrowed.get(), 0, binding.host) : copy_out(binding);
    executor_.finish();
  }
}

TensorMap Ports::outputs() {
  TensorMap tensors;
  for (const NamedView& port : entry_.outputs) tensors[port.name] = executor_.read(port.view);
  return tensors;
}

Tensor Ports::bound_value(const Binding& binding) {
  // Borrows the caller's memory: the pointer shares ownership of nothing.
  Tensor tensor(binding.type, {std::shared_ptr<std::byte>(), binding.host.data()});
  if (binding.device) {
    tensor = Tensor(binding.type);
    executor_.gpu()->read(binding.device.get(), 0, tensor.bytes());
  }
  return tensor;
}

void Ports::copy_out(const Binding& binding) {
  const Tensor tensor = executor_.read(*binding.view);
  const auto bytes = tensor.bytes();
  if (binding.device) {
    executor_.gpu()->write(binding.device.get(), 0, bytes, /*wait=*/true);
    executor_.finish();
  } else {
    std::copy(bytes.begin(), bytes.end(), binding.host.begin());
  }
}

}  // namespace tilewright
