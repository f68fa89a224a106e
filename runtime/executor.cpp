#include "runtime/executor.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "core/timing.hpp"
#include "ops/interpreter.hpp"
#include "ops/live_sizes.hpp"
#include "runtime/descriptions.hpp"
#include "runtime/index_checks.hpp"
#include "runtime/native/cores.hpp"
#include "runtime/pages.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

constexpr int kMaxThreads = 1024;

}  // namespace

Executor::Executor(Package package, const SessionOptions& options)
    : package_(std::move(package)),
      cursor_(package_, sizes_, [this](const View& view) { return read_condition(view); }) {
  if (options.threads < 0 || options.threads > kMaxThreads)
    throw InputError("expected from 1 to {} threads, got {}", kMaxThreads, options.threads);
  check_processor(package_);
  if (uses_opencl(package_)) {
    gpu_ = open_gpu(package_, options);
    device_ = options.simulate.value_or(gpu_->profile());
    gpu_->build(package_, options);
  }

  storage_.emplace(package_, gpu(), options.guarded);
  for (Buffer& buffer : package_.buffers) {
    if (buffer.constant) buffer.constant = Tensor();
    buffer.recipe.reset();
  }
  package_.file.reset();
  package_.self_test.reset();
  for (Step& step : package_.steps) {
    if (step.kind == StepKind::Kernel) step.graph = {};
    auto& slots = launch_sizes_.emplace_back();
    for (const Launch& launch : step.launches) {
      slots.push_back({sizes_.add(launch.live_groups.is_live() ? launch.live_groups : Size(launch.groups[0])),
                       sizes_.add(launch.scalars)});
    }
  }
  if (!package_.native_library.empty()) {
    library_.emplace(std::exchange(package_.native_library, {}));
    threads_ = options.threads > 0 ? options.threads : std::clamp(package_.threads, 1, usual_threads());
    restart_threads();
  }
  set_arguments();
  if (gpu_) {
    const double max_kernel_ms = options.max_kernel_ms > 0 ? options.max_kernel_ms : package_.max_kernel_ms;
    launcher_.emplace(package_, *gpu_, max_kernel_ms);
    if (max_kernel_ms > 0) fit_slices();
  }
  sizes_.set(package_.preset);
  finish();
}

void Executor::fit_slices() {
  for (size_t step = 0; step < package_.steps.size(); ++step) {
    if (!is_on_device(step)) continue;
    if (const auto& samples = package_.steps[step].samples; !samples.empty()) sizes_.set(samples.back());
    for (size_t launch = 0; launch < package_.steps[step].launches.size(); ++launch)
      launcher_->fit(request_for(step, launch));
  }
  storage_->reset();
}

void Executor::forget_threads() {
  // Destroying the pool would wait for threads that this process never had.
  // NOLINTNEXTLINE(bugprone-unused-return-value)
  pool_.release();
}

void Executor::restart_threads() {
  forget_threads();
  if (library_) pool_ = std::make_unique<ThreadPool>(threads_, fast_cores());
}

void Executor::replace(BufferId buffer, void* address_or_memory) {
  storage_->replace(buffer, address_or_memory);
  arguments_are_set_ = false;
}

void Executor::set_arguments() {
  if (gpu_) gpu_->set_arguments(storage_->device_memories());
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
      prepared[index].arguments.resize(launch.arguments.size() + launch.scalars.size());
    }
  }
  arguments_are_set_ = true;
}

int64_t Executor::start(size_t step, bool may_hold) {
  const Step& planned = package_.steps.at(step);
  if (!arguments_are_set_) set_arguments();
  if (is_on_device(step)) return start_on_device(step, may_hold);
  if (planned.kind != StepKind::Kernel && queued_) finish();
  try {
    switch (planned.kind) {
      case StepKind::Kernel: run_on_host(step); break;
      case StepKind::Reference: interpret_step(planned); break;
      case StepKind::Transfer:
        storage_->transfer(planned.inputs[0].at(sizes()), planned.outputs[0].buffer);
        break;
      case StepKind::Check: check_indices(planned, read(planned.inputs[0]), sizes()); break;
      case StepKind::Loop: break;
    }
  } catch (const DeviceError& error) {
    throw DeviceError("{}: {}", describe_step(package_, step), error.what());
  }
  return 0;
}

Launcher::Request Executor::request_for(size_t step, size_t launch) {
  const LaunchSizes& slots = launch_sizes_[step][launch];
  scalars_.clear();
  for (const SizeTable::Slot slot : slots.scalars) scalars_.push_back(static_cast<int32_t>(sizes_[slot]));
  return {step, launch, sizes_[slots.groups], scalars_};
}

bool Executor::read_condition(const View& view) {
  if (queued_) finish();
  return read(view).to_integers().at(0) != 0;
}

int64_t Executor::start_on_device(size_t step, bool may_hold) {
  int64_t queued = 0;
  for (size_t launch = 0; launch < launch_sizes_[step].size(); ++launch) {
    const Launcher::Request request = request_for(step, launch);
    if (request.groups <= 0) continue;
    queued_ = {queued_ ? std::min(queued_->first, step) : step, step};
    if (may_hold) {
      launcher_->hold(request);
    } else {
      queued += launcher_->start(request);
    }
  }
  return queued;
}

void Executor::run_on_host(size_t step) {
  for (size_t launch = 0; launch < launch_sizes_[step].size(); ++launch) {
    NativeLaunch& native = native_launches_[step][launch];
    const Launcher::Request request = request_for(step, launch);
    std::ranges::transform(request.scalars, native.arguments.end() - std::ssize(request.scalars),
                           [](int32_t value) { return std::bit_cast<void*>(intptr_t{value}); });
    run_native(native, request.groups);
  }
}

void Executor::run_native(const NativeLaunch& native, int64_t tasks) {
  if (tasks <= 0) return;
  const int32_t status = pool_->run(native.entry, native.arguments.data(), static_cast<int32_t>(tasks));
  if (status != 0) throw DeviceError("its native code failed with status {}", status);
}

void Executor::interpret_step(const Step& step) {
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const View& view : step.inputs) inputs.push_back(read(view));
  SizeValues known = sizes();
  const std::vector<Tensor> outputs = interpret_part(step.graph, inputs, known);
  SizeValues found;
  for (const Node& node : step.graph.nodes()) {
    for (const Symbol& symbol : symbols_found_by(step.graph, node))
      found[symbol.name] = known.at(symbol.name);
  }
  if (!found.empty()) cursor_.learn(found);
  for (size_t index = 0; index < outputs.size(); ++index)
    storage_->write(step.outputs.at(index).at(sizes()), outputs[index]);
}

void Executor::finish() {
  if (!gpu_) return;
  launcher_->flush();
  const auto queued = std::exchange(queued_, std::nullopt);
  try {
    gpu_->finish();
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
  if (launcher_) launcher_->drop();
  if (gpu_) gpu_->abandon();
}

bool Executor::is_on_device(size_t step) const {
  const auto& launches = native_launches_.at(step);
  return !launches.empty() && launches.front().entry == nullptr;
}

Executor::Timings Executor::time_run(const std::function<void()>& begin, const NextStep& next) {
  begin();
  if (!arguments_are_set_) set_arguments();
  if (gpu_) {
    if (std::optional<Timings> timings = time_by_device_clock(next, 0)) return *timings;
    begin();
  }
  Timings timings;
  while (const std::optional<size_t> step = next())
    timings.emplace_back(*step, time_by_wall_clock(*step, 1)[0]);
  return timings;
}

std::vector<double> Executor::time_step(size_t step, size_t repeats, int64_t evict_bytes) {
  if (!arguments_are_set_) set_arguments();
  if (repeats == 0) return {};
  if (!is_on_device(step))
    return evict_bytes > 0 ? time_on_cold_weights(step, repeats, evict_bytes)
                           : time_by_wall_clock(step, repeats);
  size_t runs = 0;
  const std::optional<Timings> timings = time_by_device_clock(
      [&] { return runs++ < repeats ? std::optional(step) : std::nullopt; }, evict_bytes);
  if (!timings) return time_by_wall_clock(step, repeats);
  std::vector<double> milliseconds(repeats);
  std::ranges::transform(*timings, milliseconds.begin(), &Timings::value_type::second);
  return milliseconds;
}

std::optional<Executor::Timings> Executor::time_by_device_clock(const NextStep& next, int64_t evict_bytes) {
  Timings timings;
  std::vector<int64_t> launch_counts;
  const auto filler_bytes =
      static_cast<size_t>(std::clamp<int64_t>(evict_bytes, 0, device_->max_alloc) / 4 * 4);
  const GpuMemory filler = filler_bytes > 0 ? gpu_->allocate(filler_bytes) : nullptr;
  gpu_->start_timing();
  while (const std::optional<size_t> step = next()) {
    if (filler_bytes > 0) gpu_->fill(filler.get(), filler_bytes, 0x9E3779B9);
    if (!is_on_device(*step)) finish();
    const Stopwatch stopwatch;
    launch_counts.push_back(start(*step));
    timings.emplace_back(*step, stopwatch.milliseconds());
  }
  finish();
  const std::vector<double> launches = gpu_->stop_timing();
  if (std::count(launches.begin(), launches.end(), 0.0) > 0) return std::nullopt;
  auto first = launches.begin();
  for (size_t index = 0; index < timings.size(); ++index) {
    if (is_on_device(timings[index].first))
      timings[index].second = std::accumulate(first, first + launch_counts[index], 0.0);
    first += launch_counts[index];
  }
  return timings;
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
  if (stride == 0 || 2 * stride > bytes) return time_by_wall_clock(step, repeats);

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
    for (size_t index = 0; index < launches.size(); ++index)
      run_native(redirected[index], sizes_[launch_sizes_[step][index].groups]);
    milliseconds.push_back(stopwatch.milliseconds());
  }
  return milliseconds;
}

// Repeats of one device step are timed together, so that the wait for the device is paid once.
std::vector<double> Executor::time_by_wall_clock(size_t step, size_t repeats) {
  const size_t together = is_on_device(step) ? repeats : 1;
  std::vector<double> milliseconds;
  finish();
  while (milliseconds.size() < repeats) {
    const Stopwatch stopwatch;
    for (size_t run = 0; run < together; ++run) start(step);
    if (queued_) finish();
    milliseconds.insert(milliseconds.end(), together,
                        stopwatch.milliseconds() / static_cast<double>(together));
  }
  return milliseconds;
}

}  // namespace tilewright
