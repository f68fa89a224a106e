// A Service, or the compiler, in a process of its own, where a crash or a hang harms nothing else.
#pragma once

#include <sys/types.h>

#include <mutex>

#include "rpc/channel.hpp"
#include "rpc/message.hpp"

namespace tilewright {

/// The argument that makes tilewright-agent, or tilewright, a worker.
inline constexpr const char* kWorkerArgument = "--worker";

inline constexpr double kWaitingMs = 250;

/// The worker's main function. It answers its parent's requests with `handle`, and ends when the parent does.
[[noreturn]] void serve_parent(const std::function<Message(const Message&)>& handle);

/// The parent's side.
class WorkerProcess : public Channel {
 public:
  /// An agent keeps tensors for all its workers, and so has no use for `by_hash`. Timeouts leave out the
  /// worker's waits for a core, but are at most `longest_stretch` times as long for it: an agent's client
  /// waits twice as long.
  WorkerProcess(std::filesystem::path program, bool by_hash, double longest_stretch = 1.5)
      : program_(std::move(program)), by_hash_(by_hash), longest_stretch_(longest_stretch) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() override { stop(); }

  Archive call(const Archive& request, double timeout_seconds) override {
    return call(request, timeout_seconds, {});
  }
  /// Calls `on_wait` every kWaitingMs until the reply comes. If that throws, the worker is killed.
  Archive call(const Archive& request, double timeout_seconds, const std::function<void()>& on_wait);
  void reset() override { stop(); }
  void interrupt() override;

 private:
  void start();
  bool was_interrupted();
  /// Kills the worker, and returns its status as waitpid gives it.
  int stop();

  std::filesystem::path program_;
  bool by_hash_;
  double longest_stretch_;
  /// Guards changes to the fields below against `interrupt`.
  std::mutex mutex_;
  pid_t process_ = 0;
  int socket_ = -1;
  bool interrupted_ = false;
};

/// $TILEWRIGHT_WORKER if it is set, or else `usual`.
std::filesystem::path worker_program(const std::filesystem::path& usual);

/// The program of this name that was installed with this code: beside it, or in the bin folder next to its
/// own.
std::filesystem::path installed_program(const std::string& name);

/// Whether `open_worker` has a program to start.
bool has_local_worker();

}  // namespace tilewright
