#include "rpc/measurer.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <shared_mutex>

#include "core/timing.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

constexpr int kMaxLocalWorkers = 16, kMaxRemoteWorkers = 4;
constexpr double kProbeIntervalMs = 250;

/// A shared mutex on which a waiting writer holds back new readers; the standard's may starve it.
class Gate {
 public:
  void lock() {
    const std::scoped_lock in_line(line_);
    mutex_.lock();
  }
  void lock_shared() {
    const std::scoped_lock in_line(line_);
    mutex_.lock_shared();
  }
  void unlock() { mutex_.unlock(); }
  void unlock_shared() { mutex_.unlock_shared(); }

 private:
  std::mutex line_;
  std::shared_mutex mutex_;
};

struct Machine {
  std::optional<Remote> remote;
  MachineInfo info;
  std::deque<Runner> runners;

  /// Held alone by a trial that is being repeated, so that a second loss of the connection is its own doing.
  Gate trials;
  /// Held alone while the processor is timed, and shared by builds.
  Gate processor;
  std::mutex device;

  // These belong to the pool's mutex.
  std::vector<Runner*> idle;
  int64_t started = 0;
  /// Why it is away; empty while it is up.
  std::string trouble;
  Stopwatch away;
  /// When to look for it next, on the `away` clock.
  double next_probe_ms = 0;

  std::string name() const { return remote ? remote->url : ""; }
};

bool times_the_processor(const Package& package, const MachineInfo& machine) {
  if (!uses_opencl(package) || !package.native_library.empty()) return true;
  if (package.device && !package.device->simulated) return package.device->kind == DeviceKind::Cpu;
  return std::none_of(machine.devices.begin(), machine.devices.end(),
                      [](const DeviceProfile& device) { return device.kind == DeviceKind::Gpu; });
}

/// Memory sizes differ between units of one model, and do not change a kernel's time.
bool are_alike(const MachineInfo& a, const MachineInfo& b) {
  const auto identity = [](const DeviceProfile& device) {
    return std::tie(device.device_name, device.device_version, device.driver_version, device.compute_units);
  };
  return a.processor == b.processor && a.platform == b.platform && a.features == b.features &&
         std::equal(a.devices.begin(), a.devices.end(), b.devices.begin(), b.devices.end(),
                    [&](const auto& left, const auto& right) { return identity(left) == identity(right); });
}

}  // namespace

class Measurer::Pool {
 public:
  explicit Pool(MeasurerOptions options) : options_(std::move(options)) {
    if (options_.remotes.empty()) add_machine(std::nullopt);
    for (const Remote& remote : options_.remotes) add_machine(remote);
  }

  Machine& first() { return machines_.front(); }

  int concurrency() const {
    size_t count = 0;
    for (const Machine& machine : machines_) count += machine.runners.size();
    return static_cast<int>(count);
  }

  Measurement measure(const Package& package, const Trial& trial) {
    for (bool is_repeat = false;; is_repeat = true) {
      const Lease lease = acquire();
      if (!lease) return {Outcome::Cancelled};
      Machine& machine = *lease.get_deleter().machine;
      Measurement measurement;
      try {
        measurement = attempt(machine, *lease, package, trial, is_repeat);
      } catch (const ConnectionError& error) {
        mark_away(machine, error.what());
        if (!is_repeat) continue;
        measurement = {Outcome::Crashed, 0, fmt::format("it lost its agent twice: {}", error.what())};
      }
      if (cancelled_) return {Outcome::Cancelled};
      measurement.machine = machine.name();
      return measurement;
    }
  }

  void cancel() {
    {
      const std::scoped_lock lock(mutex_);
      cancelled_ = true;
    }
    changed_.notify_all();
    for (Machine& machine : machines_) {
      for (Runner& runner : machine.runners) runner.channel().interrupt();
    }
  }

 private:
  struct GiveBack {
    Pool* pool = nullptr;
    Machine* machine = nullptr;

    void operator()(Runner* runner) const {
      const std::scoped_lock lock(pool->mutex_);
      machine->idle.push_back(runner);
      pool->changed_.notify_all();
    }
  };
  using Lease = std::unique_ptr<Runner, GiveBack>;

  void add_machine(const std::optional<Remote>& remote) {
    Machine& machine = machines_.emplace_back();
    machine.remote = remote;
    const auto add_runner = [&]() -> Runner& {
      return machine.runners.emplace_back(remote ? open_agent(*remote, options_.reporter) : open_worker(),
                                          remote.value_or(Remote()).timeout_seconds);
    };
    machine.info = add_runner().describe();
    if (!are_alike(machine.info, first().info)) {
      throw InputError(
          "the agents at {} and {} differ in their devices, drivers or processors, so their times do not "
          "compare",
          first().name(), machine.name());
    }
    const int count = options_.workers > 0
                          ? options_.workers
                          : std::min(machine.info.cores, remote ? kMaxRemoteWorkers : kMaxLocalWorkers);
    while (std::ssize(machine.runners) < count) add_runner();
    for (Runner& runner : machine.runners) machine.idle.insert(machine.idle.begin(), &runner);
  }

  /// A worker on the machine that is up and least busy; null once cancelled.
  Lease acquire() {
    for (std::unique_lock lock(mutex_); !cancelled_;) {
      Machine* best = nullptr;
      for (Machine& machine : machines_) {
        if (!machine.trouble.empty() && !machine.idle.empty() &&
            machine.away.milliseconds() >= machine.next_probe_ms)
          probe(machine, lock);
      }
      for (Machine& machine : machines_) {
        const auto rank = [](const Machine& other) { return std::pair(other.idle.size(), -other.started); };
        if (machine.trouble.empty() && !machine.idle.empty() &&
            (best == nullptr || rank(machine) > rank(*best)))
          best = &machine;
      }
      if (best != nullptr) {
        ++best->started;
        Lease lease(best->idle.back(), {this, best});
        best->idle.pop_back();
        return lease;
      }
      if (std::all_of(machines_.begin(), machines_.end(), is_given_up))
        throw ConnectionError("no agent came back in time: {}", first().trouble);
      changed_.wait_for(lock, std::chrono::milliseconds(50));
    }
    return Lease(nullptr, {this, nullptr});
  }

  static bool is_given_up(const Machine& machine) {
    return !machine.trouble.empty() &&
           machine.away.milliseconds() > machine.remote.value_or(Remote()).reconnect_seconds * 1000;
  }

  /// Looks for a machine that is away, with the lock released meanwhile.
  void probe(Machine& machine, std::unique_lock<std::mutex>& lock) {
    Runner* const runner = machine.idle.back();
    machine.idle.pop_back();
    machine.next_probe_ms = std::numeric_limits<double>::infinity();
    lock.unlock();
    const Stopwatch stopwatch;
    std::string trouble;
    try {
      if (!are_alike(runner->describe(), machine.info))
        trouble = machine.name() + " came back as another device";
    } catch (const std::exception& error) {
      trouble = error.what();
    }
    lock.lock();
    machine.idle.push_back(runner);
    machine.trouble = trouble;
    // A probe of a host that is off takes seconds, which the rest of the pool should seldom pay.
    machine.next_probe_ms =
        machine.away.milliseconds() + std::max(kProbeIntervalMs, 4 * stopwatch.milliseconds());
    if (trouble.empty()) options_.reporter.note(fmt::format("the agent at {} is back", machine.name()));
  }

  void mark_away(Machine& machine, const std::string& why) {
    const std::scoped_lock lock(mutex_);
    if (!machine.trouble.empty() || cancelled_) return;
    machine.trouble = why;
    machine.away = {};
    machine.next_probe_ms = 0;
    options_.reporter.note(why + "; its trials will be repeated");
  }

  Measurement attempt(Machine& machine, Runner& runner, const Package& package, const Trial& trial,
                      bool alone) {
    std::unique_lock only_trial(machine.trials, std::defer_lock);
    std::shared_lock one_of_many(machine.trials, std::defer_lock);
    alone ? only_trial.lock() : one_of_many.lock();

    SessionOptions session = options_.session;
    session.guarded = package.steps.size() == 1;
    if (session.guarded) session.cache_folder = "";  // Few candidates are ever built again.
    runner.set_timeout(trial.timeout_seconds);
    bool is_built = false;
    try {
      {
        const std::shared_lock building(machine.processor);
        runner.load(package, session);
      }
      is_built = true;
      const std::scoped_lock timing(machine.device);
      std::unique_lock quiet(machine.processor, std::defer_lock);
      if (times_the_processor(package, machine.info)) quiet.lock();
      return runner.measure(trial);
    } catch (const ConnectionError&) {
      throw;
    } catch (const TimeoutError& error) {
      return {Outcome::TimedOut, 0, error.what()};
    } catch (const CrashError& error) {
      return {Outcome::Crashed, 0, error.what()};
    } catch (const DeviceError& error) {
      // After a fault in a kernel, some drivers fail every later call of that process.
      if (is_built) runner.channel().reset();
      return {is_built ? Outcome::Crashed : Outcome::Refused, 0, error.what()};
    }
  }

  MeasurerOptions options_;
  std::deque<Machine> machines_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> cancelled_ = false;
};

Measurer::Measurer(MeasurerOptions options) : pool_(std::make_unique<Pool>(std::move(options))) {}

Measurer::~Measurer() = default;

const MachineInfo& Measurer::machine() const { return pool_->first().info; }

int Measurer::concurrency() const { return pool_->concurrency(); }

Measurement Measurer::measure(const Package& package, const Trial& trial) {
  return pool_->measure(package, trial);
}

void Measurer::run_between_timings(const std::function<void()>& work) {
  Machine& machine = pool_->first();
  std::shared_lock busy(machine.processor, std::defer_lock);
  if (!machine.remote) busy.lock();
  work();
}

void Measurer::cancel() { pool_->cancel(); }

}  // namespace tilewright
