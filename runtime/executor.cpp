#include "runtime/executor.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "core/timing.hpp"
#include "ops/interpreter.hpp"
#include "runtime/descriptions.hpp"
#include "runtime/opencl/program_cache.hpp"
#include "runtime/pages.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

constexpr int kMaxThreads = 1024;
/// Mali-G610 fails or hangs with a long queue. A desktop GPU needs one, to hide the time of a launch.
constexpr int kIntegratedLaunchesInFlight = 32;
constexpr int kDiscreteLaunchesInFlight = 1024;

bool can_run(const Package& package, const DeviceProfile& device) {
  try {
    check_device_limits(package, device);
    return true;
  } catch (const LimitError&) {
    return false;
  }
}

const opencl::Device& choose_device(const Package& package, const std::string& selector) {
  const std::vector<opencl::Device>& devices = opencl::driver().devices;
  const opencl::Device& selected = devices.at(select_device(list_devices(), selector));
  if (!selector.empty()) return selected;
  for (const opencl::Device& device : devices) {
    if (package.device && package.device->device_name == device.profile.device_name &&
        package.device->platform_name == device.profile.platform_name) {
      return device;
    }
  }
  if (can_run(package, selected.profile)) return selected;
  for (const opencl::Device& device : devices) {
    if (can_run(package, device.profile)) return device;
  }
  return selected;
}

}  // namespace

Executor::Executor(Package package, const SessionOptions& options) : package_(std::move(package)) {
  if (options.threads < 0 || options.threads > kMaxThreads)
    throw InputError("expected from 1 to {} threads, got {}", kMaxThreads, options.threads);
  check_processor(package_);
  if (uses_opencl(package_)) open_device(options);

  storage_.emplace(package_, queue(), options.guarded);
  for (Buffer& buffer : package_.buffers) {
    if (buffer.constant) buffer.constant = Tensor();
  }
  for (Step& step : package_.steps) {
    if (step.kind == StepKind::Kernel) step.graph = {};
  }
  if (!package_.native_library.empty()) {
    library_.emplace(std::exchange(package_.native_library, {}));
    threads_ = options.threads > 0 ? options.threads : std::clamp(package_.threads, 1, available_cores());
    pool_.emplace(threads_);
  }
  set_arguments();
  if (kernels_ && (options.max_kernel_ms > 0 || package_.max_kernel_ms > 0)) {
    kernels_->slice(options.max_kernel_ms > 0 ? options.max_kernel_ms : package_.max_kernel_ms);
    storage_->reset();
  }
  finish();
}

void Executor::open_device(const SessionOptions& options) {
  if (options.simulate) check_device_limits(package_, *options.simulate);
  auto* const context = static_cast<cl_context>(options.opencl_context);
  auto* const queue = static_cast<cl_command_queue>(options.opencl_queue);
  const opencl::Device& device = context != nullptr || queue != nullptr
                                     ? opencl::Queue::device_of(context, queue)
                                     : choose_device(package_, options.device);
  check_device_limits(package_, device.profile);
  device_ = options.simulate.value_or(device.profile);
  queue_.emplace(device, context, queue);

  int in_flight =
      device.integrated || options.simulate ? kIntegratedLaunchesInFlight : kDiscreteLaunchesInFlight;
  // Slices that are sent together run as one job, and the screen would get no turn between them.
  if (options.max_kernel_ms > 0 || package_.max_kernel_ms > 0) in_flight = 2;
  queue_->limit_launches_in_flight(options.max_launches_in_flight > 0 ? options.max_launches_in_flight
                                                                      : in_flight);
  // An event for each launch would slow a discrete GPU down, which runs a small kernel in microseconds.
  if (device.integrated || options.guarded) queue_->watch_launches();
  opencl::ProgramCache cache(options.cache_folder.value_or(opencl::default_cache_folder(device.profile)));
  kernels_.emplace(package_, *queue_, cache, options.reporter);
}

void Executor::replace(BufferId buffer, void* address_or_memory) {
  storage_->replace(buffer, address_or_memory);
  arguments_are_set_ = false;
}

void Executor::set_arguments() {
  if (kernels_) kernels_->set_arguments(*storage_);
  native_launches_.clear();
  for (const Step& step : package_.steps) {
    auto& prepared = native_launches_.emplace_back(step.launches.size());
    for (size_t index = 0; index < prepared.size(); ++index) {
      const Launch& launch = step.launches[index];
      const Program& program = package_.programs[launch.program];
      if (program.runs_on == Memory::Device) continue;
      if (!library_) throw InputError("the package has no native code for {}", program.entry);
      prepared[index].entry = library_->find(program.entry);
      for (const BufferId buffer : launch.arguments)
        prepared[index].arguments.push_back(storage_->host_address(buffer));
    }
  }
  arguments_are_set_ = true;
}

int64_t Executor::start(size_t step) {
  const Step& planned = package_.steps.at(step);
  if (!arguments_are_set_) set_arguments();
  if (planned.kind != StepKind::Kernel && queued_) finish();
  try {
    switch (planned.kind) {
      case StepKind::Kernel: return start_kernel(step);
      case StepKind::Reference: interpret_step(planned); break;
      case StepKind::Transfer: storage_->transfer(planned.inputs[0].buffer, planned.outputs[0].buffer); break;
    }
  } catch (const DeviceError& error) {
    throw DeviceError("{}: {}", describe_step(package_, step), error.what());
  }
  return 0;
}

int64_t Executor::start_kernel(size_t step) {
  const std::vector<Launch>& launches = package_.steps[step].launches;
  int64_t queued = 0;
  for (size_t index = 0; index < launches.size(); ++index) {
    const NativeLaunch& native = native_launches_[step][index];
    if (native.entry == nullptr) {
      queued_ = {queued_ ? queued_->first : step, step};
      queued += kernels_->enqueue(step, index);
    } else {
      run_native(native, launches[index]);
    }
  }
  return queued;
}

void Executor::run_native(const NativeLaunch& native, const Launch& launch) {
  const int32_t status =
      pool_->run(native.entry, native.arguments.data(), static_cast<int32_t>(launch.groups[0]));
  if (status != 0) throw DeviceError("its native code failed with status {}", status);
}

void Executor::interpret_step(const Step& step) {
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const View& view : step.inputs) inputs.push_back(storage_->read(view));
  const std::vector<Tensor> outputs = interpret_in_order(step.graph, inputs);
  for (size_t index = 0; index < outputs.size(); ++index)
    storage_->write(step.outputs.at(index), outputs[index]);
}

void Executor::finish() {
  if (!queue_) return;
  const auto queued = std::exchange(queued_, std::nullopt);
  try {
    queue_->finish();
  } catch (const DeviceError& error) {
    if (!queued) throw;
    const std::string first = describe_step(package_, queued->first);
    if (queued->first == queued->second) throw DeviceError("{}: {}", first, error.what());
    throw DeviceError("{} while running from {} to {}", error.what(), first,
                      describe_step(package_, queued->second));
  }
}

void Executor::abandon() noexcept {
  queued_.reset();
  if (queue_) queue_->abandon();
}

bool Executor::is_on_device(size_t step) const {
  const auto& launches = native_launches_.at(step);
  return !launches.empty() && launches.front().entry == nullptr;
}

std::vector<double> Executor::time(const std::vector<size_t>& steps, int64_t evict_bytes) {
  if (!arguments_are_set_) set_arguments();
  if (std::none_of(steps.begin(), steps.end(), [&](size_t step) { return is_on_device(step); })) {
    const bool is_one_step = !steps.empty() && std::ranges::count(steps, steps[0]) == std::ssize(steps);
    return evict_bytes > 0 && is_one_step ? time_on_cold_weights(steps[0], steps.size(), evict_bytes)
                                          : time_by_wall_clock(steps);
  }
  std::vector<double> milliseconds;
  std::vector<int64_t> launch_counts;
  const auto filler_bytes =
      static_cast<size_t>(std::clamp<int64_t>(evict_bytes, 0, device_->max_alloc) / 4 * 4);
  const auto filler = filler_bytes > 0 ? queue_->create_buffer(filler_bytes) : opencl::Handle<cl_mem>();
  queue_->start_recording();
  for (const size_t step : steps) {
    if (filler_bytes > 0) queue_->fill(filler.get(), filler_bytes, 0x9E3779B9);
    if (!is_on_device(step)) finish();
    const Stopwatch stopwatch;
    launch_counts.push_back(start(step));
    milliseconds.push_back(stopwatch.milliseconds());
  }
  finish();
  const std::vector<double> launches = queue_->stop_recording();
  if (std::count(launches.begin(), launches.end(), 0.0) > 0) return time_by_wall_clock(steps);
  auto next = launches.begin();
  for (size_t index = 0; index < steps.size(); ++index) {
    if (is_on_device(steps[index]))
      milliseconds[index] = std::accumulate(next, next + launch_counts[index], 0.0);
    next += launch_counts[index];
  }
  return milliseconds;
}

// Each run reads a copy of the weights that was last touched `evict_bytes` ago. Writing other memory between
// the runs would also evict the activations, which a model finds warm, and let the threads fall asleep.
std::vector<double> Executor::time_on_cold_weights(size_t step, size_t repeats, int64_t evict_bytes) {
  constexpr int64_t kPage = 4096, kMostEvicted = int64_t{256} << 20;
  const std::vector<Launch>& launches = package_.steps[step].launches;
  std::map<BufferId, int64_t> offsets;
  int64_t stride = 0;
  for (const Launch& launch : launches) {
    for (const BufferId id : launch.arguments) {
      const Buffer& buffer = package_.buffers[id];
      if (buffer.constant && offsets.try_emplace(id, stride).second)
        stride += (buffer.bytes() / kPage + 1) * kPage;
    }
  }
  const int64_t bytes = std::min(evict_bytes, kMostEvicted);
  if (stride == 0 || 2 * stride > bytes) return time_by_wall_clock(std::vector(repeats, step));

  if (weight_copies_bytes_ < bytes) weight_copies_ = allocate_pages(bytes);
  weight_copies_bytes_ = std::max(weight_copies_bytes_, bytes);
  const int64_t copies = bytes / stride;
  for (int64_t copy = 0; copy < copies; ++copy) {
    for (const auto& [id, offset] : offsets)
      std::copy_n(storage_->host_address(id), package_.buffers[id].bytes(),
                  weight_copies_.get() + copy * stride + offset);
  }
  // Untimed, this brings back the activations and wakes the threads.
  start(step);

  std::vector<double> milliseconds;
  for (size_t run = 0; run < repeats; ++run) {
    std::byte* const copy = weight_copies_.get() + static_cast<int64_t>(run) % copies * stride;
    std::vector<NativeLaunch> redirected = native_launches_[step];
    for (size_t index = 0; index < launches.size(); ++index) {
      for (size_t position = 0; position < launches[index].arguments.size(); ++position) {
        if (const auto found = offsets.find(launches[index].arguments[position]); found != offsets.end())
          redirected[index].arguments[position] = copy + found->second;
      }
    }
    const Stopwatch stopwatch;
    for (size_t index = 0; index < launches.size(); ++index) run_native(redirected[index], launches[index]);
    milliseconds.push_back(stopwatch.milliseconds());
  }
  return milliseconds;
}

// Repeats of one device step are timed together, so that the wait for the device is paid once.
std::vector<double> Executor::time_by_wall_clock(const std::vector<size_t>& steps) {
  std::vector<double> milliseconds;
  finish();
  for (size_t first = 0, end = 0; first < steps.size(); first = end) {
    const Stopwatch stopwatch;
    do {
      start(steps[end++]);
    } while (end < steps.size() && steps[end] == steps[first] && is_on_device(steps[first]));
    if (queued_) finish();
    milliseconds.resize(end, stopwatch.milliseconds() / static_cast<double>(end - first));
  }
  return milliseconds;
}

}  // namespace tilewright
