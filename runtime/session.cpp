#include "runtime/session.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <set>

#include "core/error.hpp"
#include "core/timing.hpp"
#include "runtime/binding.hpp"
#include "runtime/executor.hpp"

namespace tilewright {
namespace {

/// A kernel cannot report an index that is out of range, so the host does.
void check_indices(std::span<const int64_t> indices, int64_t extent, const Layer& owner) {
  for (const int64_t index : indices) {
    if (index < -extent || index >= extent)
      throw InputError("{}: index {} is out of range for an extent of {}", to_string(owner), index, extent);
  }
}

void check_indices(const NamedView& port, const Tensor& tensor) {
  if (port.indexed_extent > 0) check_indices(tensor.to_integers(), port.indexed_extent, {port.name, "input"});
}

}  // namespace

struct Session::State {
  State(Package package, const SessionOptions& options) : executor(std::move(package), options) {}

  /// Runs `function` alone, and leaves nothing queued if it fails.
  template <typename Function>
  auto locked(Function function) {
    const std::scoped_lock lock(mutex);
    try {
      return function();
    } catch (...) {
      executor.abandon();
      throw;
    }
  }

  void set_inputs(const TensorMap& inputs, bool wait);
  void execute();
  void check_computed_indices(const View& view);
  TensorMap outputs();
  void bind(const std::string& name, Binding binding);
  void unbind(const std::string& name);
  Tensor bound_value(const Binding& binding);
  void copy_out(const Binding& binding);

  std::mutex mutex;
  Executor executor;
  std::map<std::string, Binding> bindings;
  /// The inputs that `set_inputs` has given a value.
  std::set<std::string> given;
};

void Session::State::set_inputs(const TensorMap& inputs, bool wait) {
  const std::vector<NamedView>& ports = executor.package().inputs;
  for (const auto& [name, tensor] : inputs) {
    const NamedView* port = find_port(ports, name);
    if (port == nullptr)
      throw InputError("the model has no input \"{}\"; expected {}", name, list_ports(ports));
    if (tensor.type() != port->view.type) {
      throw InputError("input \"{}\": expected {}, got {}", name, to_string(port->view.type),
                       to_string(tensor.type()));
    }
    if (port->fixed) check_fixed_input(name, *port->fixed, tensor);
    check_indices(*port, tensor);
    if (bindings.contains(name)) throw InputError("input \"{}\" is bound, and takes no other value", name);
  }
  for (const NamedView& port : ports) {
    if (!inputs.contains(port.name) && !bindings.contains(port.name) && !port.fixed)
      throw InputError("input \"{}\" is missing; expected {}", port.name, list_ports(ports));
  }
  for (const auto& [name, tensor] : inputs) {
    executor.storage().write(find_port(ports, name)->view, tensor, wait);
    given.insert(name);
  }
}

void Session::State::execute() {
  const Package& package = executor.package();
  for (const NamedView& port : package.inputs) {
    if (port.fixed) executor.storage().write(port.view, *port.fixed);
    if (const auto bound = bindings.find(port.name); port.indexed_extent > 0 && bound != bindings.end())
      check_indices(port, bound_value(bound->second));
    if (!given.contains(port.name) && !bindings.contains(port.name) && !port.fixed)
      throw InputError("input \"{}\" has been neither set nor bound", port.name);
  }
  for (const auto& [name, binding] : bindings) {
    if (binding.is_input && !binding.in_place) executor.storage().write(*binding.view, bound_value(binding));
  }
  for (size_t step = 0; step < package.steps.size(); ++step) executor.start(step);
  executor.finish();
  if (package.computed_indices) check_computed_indices(*package.computed_indices);
  for (const auto& [name, binding] : bindings) {
    if (!binding.is_input && !binding.in_place) copy_out(binding);
  }
}

void Session::State::check_computed_indices(const View& view) {
  const std::vector<int64_t> indices = executor.storage().read(view).to_integers();
  std::span rest(indices);
  for (const IndexCheck& check : executor.package().index_checks) {
    check_indices(rest.first(check.count), check.extent, check.layer);
    rest = rest.subspan(check.count);
  }
}

TensorMap Session::State::outputs() {
  TensorMap tensors;
  for (const NamedView& port : executor.package().outputs)
    tensors[port.name] = executor.storage().read(port.view);
  return tensors;
}

void Session::State::bind(const std::string& name, Binding binding) {
  unbind(name);
  binding.in_place = fits_in_place(executor.package(), binding, bindings);
  const Binding& kept = bindings[name] = std::move(binding);
  if (!kept.in_place) return;
  executor.replace(kept.view->buffer, kept.device ? static_cast<void*>(kept.device.get()) : kept.host.data());
}

void Session::State::unbind(const std::string& name) {
  given.erase(name);
  const auto removed = bindings.extract(name);
  if (removed.empty() || !removed.mapped().in_place) return;
  executor.replace(removed.mapped().view->buffer, nullptr);
}

Tensor Session::State::bound_value(const Binding& binding) {
  // Borrows the caller's memory: the pointer shares ownership of nothing.
  Tensor tensor(binding.view->type, {std::shared_ptr<std::byte>(), binding.host.data()});
  if (binding.device) {
    tensor = Tensor(binding.view->type);
    executor.queue()->read(binding.device.get(), 0, tensor.bytes());
  }
  return tensor;
}

void Session::State::copy_out(const Binding& binding) {
  const Tensor tensor = executor.storage().read(*binding.view);
  const auto bytes = tensor.bytes();
  if (binding.device) {
    executor.queue()->write(binding.device.get(), 0, bytes);
    executor.finish();
  } else {
    std::copy(bytes.begin(), bytes.end(), binding.host.begin());
  }
}

Session::Session(Package package, const SessionOptions& options)
    : state_(std::make_unique<State>(std::move(package), options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

TensorMap Session::run(const TensorMap& inputs) {
  return state_->locked([&] {
    state_->set_inputs(inputs, false);
    state_->execute();
    return state_->outputs();
  });
}

void Session::set_inputs(const TensorMap& inputs) {
  state_->locked([&] { state_->set_inputs(inputs, true); });
}

void Session::execute() {
  state_->locked([&] { state_->execute(); });
}

TensorMap Session::outputs() {
  return state_->locked([&] { return state_->outputs(); });
}

void Session::bind(const std::string& name, std::span<std::byte> host_memory) {
  state_->locked([&] { state_->bind(name, host_binding(package(), name, host_memory)); });
}

void Session::bind_opencl(const std::string& name, void* memory) {
  state_->locked([&] {
    state_->bind(name, device_binding(package(), name, static_cast<cl_mem>(memory),
                                      static_cast<cl_context>(opencl_context())));
  });
}

void Session::unbind(const std::string& name) {
  state_->locked([&] { state_->unbind(name); });
}

const Package& Session::package() const { return state_->executor.package(); }

const std::optional<DeviceProfile>& Session::device() const { return state_->executor.device(); }

void* Session::opencl_context() const {
  const opencl::Queue* queue = state_->executor.queue();
  return queue != nullptr ? queue->context() : nullptr;
}

int Session::threads() const { return state_->executor.threads(); }

std::vector<double> Session::profile(int runs) {
  return state_->locked([&] {
    state_->execute();
    std::vector<size_t> steps(package().steps.size());
    std::iota(steps.begin(), steps.end(), 0);
    std::vector<std::vector<double>> samples(steps.size());
    for (int run = 0; run < runs; ++run) {
      const std::vector<double> milliseconds = state_->executor.time(steps);
      for (const size_t step : steps) samples[step].push_back(milliseconds[step]);
    }
    std::vector<double> medians(steps.size());
    std::transform(samples.begin(), samples.end(), medians.begin(), median);
    return medians;
  });
}

Tensor Session::read(const View& view) {
  return state_->locked([&] { return state_->executor.storage().read(view); });
}

void Session::write(const View& view, const Tensor& tensor) {
  state_->locked([&] { state_->executor.storage().write(view, tensor); });
}

void Session::run_step(size_t step) {
  state_->locked([&] {
    state_->executor.start(step);
    state_->executor.finish();
  });
}

std::vector<double> Session::time_step(size_t step, int repeats, int64_t evict_bytes) {
  return state_->locked(
      [&] { return state_->executor.time(std::vector<size_t>(std::max(repeats, 0), step), evict_bytes); });
}

void Session::poison() {
  state_->locked([&] { state_->executor.storage().reset(); });
}

std::vector<BufferId> Session::overrun_buffers(size_t step) {
  return state_->locked([&] {
    std::set<BufferId> used;
    for (const Launch& launch : package().steps.at(step).launches)
      used.insert(launch.arguments.begin(), launch.arguments.end());
    std::erase_if(used,
                  [&](BufferId buffer) { return state_->executor.storage().guards_are_intact(buffer); });
    return std::vector<BufferId>(used.begin(), used.end());
  });
}

}  // namespace tilewright
