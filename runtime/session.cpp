#include "runtime/session.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "core/error.hpp"
#include "core/timing.hpp"
#include "runtime/executor.hpp"
#include "runtime/fork.hpp"
#include "runtime/ports.hpp"
#include "runtime/states.hpp"
#include "runtime/variants/choice.hpp"

namespace tilewright {

struct Session::State {
  State(Package package, const SessionOptions& options)
      : executor(std::move(package), options),
        states(executor.package(), executor.storage()),
        seed(options.seed) {
    open_ports();
  }

  void open_ports() {
    entries.clear();
    for (const Entry* entry : entries_of(executor.package())) entries.emplace_back(*entry, executor);
  }

  /// Runs `function` alone, and leaves nothing queued if it fails.
  template <typename Function>
  auto locked(Function function) {
    if (owner.load().has_forked()) adopt();
    const std::scoped_lock lock(mutex);
    try {
      return function();
    } catch (...) {
      executor.abandon();
      throw;
    }
  }

  /// Makes the session this process's, after a fork.
  void adopt();
  void begin(size_t entry);
  /// Without `commits` it stops short of the steps that write the states.
  std::optional<size_t> next(bool commits);
  void execute(size_t entry, bool commits);
  Ports& ports() { return entries[in_use]; }

  std::mutex mutex;
  std::atomic<ProcessMark> owner = ProcessMark();
  Executor executor;
  States states;
  std::vector<Ports> entries;
  /// Positions among `entries`.
  size_t in_use = 0, last_run = 0;
  enum class Phase { Idle, Computing, Committing } phase = Phase::Idle;
  uint64_t seed, runs = 0;
  VariantChoice choice;
};

void Session::State::adopt() {
  if (executor.gpu() != nullptr) executor.gpu()->check_process();
  // A thread that held the lock at the fork is not here to release it. One of this process holds it for a
  // moment.
  std::unique_lock lock(mutex, std::try_to_lock);
  for (const Stopwatch waited; !lock && owner.load().has_forked(); std::ignore = lock.try_lock()) {
    if (waited.milliseconds() > 1000)
      throw DeviceError("the session was running when this process was forked: {}", kUseSpawn);
    std::this_thread::yield();
  }
  if (!owner.load().has_forked()) return;
  executor.restart_threads();
  owner = ProcessMark();
}

void Session::StateDeleter::operator()(State* state) const {
  if (state->owner.load().has_forked()) {
    // Only the parent can give the driver's objects back, or finish a run that it had begun.
    if (state->executor.gpu() != nullptr || !std::unique_lock(state->mutex, std::try_to_lock)) return;
    state->executor.forget_threads();
  }
  delete state;
}

void Session::State::begin(size_t entry) {
  static const std::string kSeed = run_seed().symbol()->name;
  phase = Phase::Idle;
  SizeReader reader = entries[entry].read_sizes();
  states.prepare(entries[entry].entry(), reader);
  reader.values.try_emplace(kSeed, seed_of_run(seed, runs));
  executor.cursor().begin(entry, reader.values);
  entries[entry].before_steps();
  last_run = entry;
  phase = Phase::Computing;
}

std::optional<size_t> Session::State::next(bool commits) {
  const Entry& entry = entries[last_run].entry();
  const size_t end = end_of_entry(executor.package(), last_run);
  if (phase == Phase::Computing) {
    if (const std::optional<size_t> step = executor.cursor().next(end - entry.commit_steps)) return step;
    entries[last_run].after_steps();
    phase = commits ? Phase::Committing : Phase::Idle;
  }
  if (phase == Phase::Committing) {
    if (const std::optional<size_t> step = executor.cursor().next(end)) return step;
    states.advance(entry, executor.sizes());
    ++runs;
    phase = Phase::Idle;
  }
  executor.finish();
  return std::nullopt;
}

void Session::State::execute(size_t entry, bool commits) {
  begin(entry);
  while (const std::optional<size_t> step = next(commits)) executor.start_in_convoy(*step);
}

Session::Session(Package package, const SessionOptions& options) {
  const auto open = [&](Package variant) {
    state_.reset();
    state_.reset(new State(std::move(variant), options));
  };
  const auto try_out = [&](const SelfTest& test) {
    state_->seed = 0;
    TensorMap outputs = run(test.inputs, test.entry);
    reset();
    state_->seed = options.seed;
    state_->last_run = 0;
    state_->open_ports();
    return outputs;
  };
  VariantChoice choice = open_best_variant(std::move(package), options, open, try_out);
  state_->choice = std::move(choice);
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

TensorMap Session::run(const TensorMap& inputs, const std::string& entry) {
  return state_->locked([&] {
    const size_t position = entry.empty() ? state_->in_use : entry_position(package(), entry);
    state_->entries[position].set_inputs(inputs, false);
    state_->execute(position, true);
    return state_->entries[position].outputs();
  });
}

void Session::reset() {
  state_->locked([&] {
    state_->states.reset();
    state_->runs = 0;
  });
}

void Session::use_entry(const std::string& entry) {
  state_->locked([&] { state_->in_use = entry_position(package(), entry); });
}

void Session::set_inputs(const TensorMap& inputs) {
  state_->locked([&] { state_->ports().set_inputs(inputs, true); });
}

void Session::execute() {
  state_->locked([&] { state_->execute(state_->in_use, true); });
}

void Session::rehearse() {
  state_->locked([&] { state_->execute(state_->in_use, false); });
}

TensorMap Session::rehearse(const TensorMap& inputs) {
  return state_->locked([&] {
    state_->ports().set_inputs(inputs, false);
    state_->execute(state_->in_use, false);
    return state_->ports().outputs();
  });
}

TensorMap Session::outputs() {
  return state_->locked([&] { return state_->entries[state_->last_run].outputs(); });
}

void Session::bind(const std::string& name, std::span<std::byte> host_memory) {
  state_->locked([&] {
    Ports& ports = state_->ports();
    ports.bind(name, host_binding(package(), ports.entry(), name, host_memory, state_->executor.gpu()));
  });
}

void Session::bind_opencl(const std::string& name, void* memory) {
  state_->locked([&] {
    Ports& ports = state_->ports();
    ports.bind(name, device_binding(package(), ports.entry(), name, memory, state_->executor.gpu()));
  });
}

void Session::set_shape(const std::string& name, const Shape& shape) {
  state_->locked([&] { state_->ports().set_shape(name, shape); });
}

void Session::unbind(const std::string& name) {
  state_->locked([&] { state_->ports().unbind(name); });
}

const Package& Session::package() const { return state_->executor.package(); }

const VariantChoice& Session::choice() const { return state_->choice; }

const std::optional<DeviceProfile>& Session::device() const { return state_->executor.device(); }

std::shared_ptr<void> Session::gpu_context() const {
  const Gpu* gpu = state_->executor.gpu();
  return gpu != nullptr ? gpu->context() : nullptr;
}

void* Session::opencl_context() const { return gpu_context().get(); }

std::vector<int64_t> Session::private_bytes() const {
  const Gpu* gpu = state_->executor.gpu();
  return gpu != nullptr ? gpu->private_bytes() : std::vector<int64_t>(package().steps.size());
}

int Session::threads() const { return state_->executor.threads(); }

std::vector<double> Session::profile(int runs) {
  return state_->locked([&] {
    state_->execute(state_->in_use, false);
    std::vector<std::vector<double>> samples(package().steps.size(), std::vector<double>(std::max(runs, 0)));
    for (int run = 0; run < runs; ++run) {
      const auto start_run = [&] { state_->begin(state_->in_use); };
      for (const auto& [step, milliseconds] :
           state_->executor.time_run(start_run, [&] { return state_->next(false); }))
        samples[step][run] += milliseconds;
    }
    std::vector<double> medians(samples.size());
    std::transform(samples.begin(), samples.end(), medians.begin(), median);
    return medians;
  });
}

void Session::begin_run() {
  state_->locked([&] { state_->begin(state_->in_use); });
}

std::optional<size_t> Session::next_step() {
  return state_->locked([&] { return state_->next(true); });
}

SizeValues Session::sizes() {
  return state_->locked([&] { return state_->executor.sizes(); });
}

void Session::set_sizes(const SizeValues& values) {
  state_->locked([&] {
    state_->ports().preset = values;
    state_->executor.set_sizes(values);
  });
}

TensorMap Session::states() {
  return state_->locked([&] { return state_->states.values(); });
}

Tensor Session::read(const View& view) {
  return state_->locked([&] { return state_->executor.read(view); });
}

void Session::write(const View& view, const Tensor& tensor) {
  state_->locked([&] { state_->executor.storage().write(view.at(state_->executor.sizes()), tensor); });
}

void Session::run_step(size_t step) {
  state_->locked([&] {
    state_->executor.start(step);
    state_->executor.finish();
  });
}

std::vector<double> Session::time_step(size_t step, int repeats, int64_t evict_bytes) {
  return state_->locked([&] { return state_->executor.time_step(step, std::max(repeats, 0), evict_bytes); });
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
