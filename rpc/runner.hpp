// A Session that may be in another process, or on another machine.
#pragma once

#include <optional>

#include "rpc/channel.hpp"
#include "rpc/trial.hpp"

namespace tilewright {

struct MachineInfo {
  std::vector<DeviceProfile> devices;
  /// The processor's own name for itself.
  std::string processor;
  /// As Package::native_platform and native_features.
  std::string platform;
  std::vector<std::string> features;
  int cores = 1;

  bool operator==(const MachineInfo&) const = default;
};

/// Holds one package at a time. Errors keep their types across the channel.
class Runner {
 public:
  struct Result {
    std::vector<Tensor> outputs;
    /// Guarded only: whether a guard zone was written to.
    bool overran = false;
  };

  /// If the connection drops, a request is tried once more within `reconnect_seconds`, unless that is 0.
  explicit Runner(std::unique_ptr<Channel> channel, double timeout_seconds = 600,
                  double reconnect_seconds = 0);
  /// On the agent, or else in this process.
  static Runner open(const std::optional<Remote>& remote, const Reporter& reporter = {});

  MachineInfo describe();

  /// Builds the package's programs and uploads its weights. The options' context, queue and reporter stay
  /// behind, and of `cache_folder` only whether it is empty. Returns Session::private_bytes.
  std::vector<int64_t> load(const Package& package, const SessionOptions& options);

  /// The variant that the last load took.
  const VariantChoice& choice() const { return choice_; }

  /// The entry point of the runs and benchmarks that follow, until the next load.
  void use_entry(const std::string& entry) { entry_ = entry; }
  /// A guarded session is poisoned first.
  TensorMap run(const TensorMap& inputs);
  /// As Session's.
  void reset();
  TensorMap states();
  /// Runs one step on these values, one for each of its inputs that does not lie in a constant.
  Result run_step(size_t step, const std::vector<Tensor>& inputs, const SizeValues& sizes = {});
  Measurement measure(const Trial& trial);
  BenchResult bench(const TensorMap& inputs, const BenchPlan& plan);

  void set_timeout(double seconds) { timeout_seconds_ = seconds; }
  Channel& channel() { return *channel_; }

 private:
  Archive call(const Archive& request);
  void reconnect();

  std::unique_ptr<Channel> channel_;
  double timeout_seconds_, reconnect_seconds_;
  /// The last load, kept where it may have to be repeated.
  std::optional<Archive> loaded_;
  std::string entry_;
  VariantChoice choice_;
  /// Whether the package has states, and whether a run has changed them, so that a new session would not do.
  bool has_states_ = false, has_advanced_ = false;
};

}  // namespace tilewright
