// The one way to measure a candidate: in a worker that can be killed, here or on a pool of agents.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "rpc/runner.hpp"

namespace tilewright {

struct MeasurerOptions {
  /// Agents with like devices, which share the trials. Empty for this machine.
  std::vector<Remote> remotes;
  /// Worker processes on each machine; 0 for one per core, up to 16 here and 4 on an agent.
  int workers = 0;
  /// Its threads, device, simulated profile and launch limits apply.
  SessionOptions session;
  /// Hears of agents that go and come back.
  Reporter reporter;
};

/// Call `measure` from up to `concurrency()` threads. Packages are built side by side, and each is then
/// checked and timed with its device to itself. Where that device is the processor, builds wait too.
class Measurer {
 public:
  /// An agent that cannot be reached is a DeviceError, and one unlike the first an InputError.
  explicit Measurer(MeasurerOptions options = {});
  ~Measurer();

  const MachineInfo& machine() const;
  int concurrency() const;

  /// A package of one step runs guarded, and a longer one as users would run it. Tensors are sent once, by
  /// hash, so pass the same Trial again freely.
  ///
  /// Whatever the package does comes back as an Outcome. A trial that loses its connection is run again,
  /// alone on any agent that is up, and counts as Crashed only if it loses that one too. Throws
  /// ConnectionError once every agent has been away for its `reconnect_seconds`.
  Measurement measure(const Package& package, const Trial& trial);

  /// Runs heavy work of the caller's, such as lowering, at a time when this processor is not being timed.
  void run_between_timings(const std::function<void()>& work);

  /// From any thread: every `measure`, in progress or to come, returns Cancelled.
  void cancel();

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace tilewright
