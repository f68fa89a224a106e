// How requests reach the Service that runs packages: in this process, in a worker, or on an agent.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "core/error.hpp"
#include "core/progress.hpp"
#include "runtime/archive.hpp"

namespace tilewright {

/// The worker process died.
class CrashError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The worker took too long, and was killed.
class TimeoutError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The agent cannot be reached, stopped answering, or has been restarted.
class ConnectionError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A tilewright-agent.
struct Remote {
  /// Such as "http://127.0.0.1:9190", "https://board:9190" or "localhost:9190".
  std::string url;
  /// Empty for $TILEWRIGHT_TOKEN.
  std::string token;
  /// For https, the certificates to trust. Empty for $TILEWRIGHT_CA_FILE, or else the system's.
  std::filesystem::path ca_file;
  /// How long one request may take.
  double timeout_seconds = 600;
  /// How long to wait for an agent that has gone away, as one does while its device reboots.
  double reconnect_seconds = 60;
};

/// One caller at a time, `interrupt` aside.
class Channel {
 public:
  virtual ~Channel() = default;
  /// Throws the errors above. The Service's own errors come back inside the reply.
  virtual Archive call(const Archive& request, double timeout_seconds) = 0;
  /// Drops the Service with all that it holds. The next call gets a new one.
  virtual void reset() = 0;
  /// From any thread: makes the call in progress, and all later ones, fail soon.
  virtual void interrupt() {}
};

/// A Service in this process. It knows no time-out, and a kernel that crashes takes the process with it.
std::unique_ptr<Channel> open_in_process(const Reporter& reporter = {});

/// A Service in a child process, started when first needed and again after a crash or a time-out. The program
/// is $TILEWRIGHT_WORKER, or else the tilewright-agent beside this program or library.
std::unique_ptr<Channel> open_worker();

/// A Service in one of an agent's workers. `reporter` hears of long waits for its device.
std::unique_ptr<Channel> open_agent(const Remote& remote, const Reporter& reporter = {});

}  // namespace tilewright
