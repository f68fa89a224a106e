#include "rpc/worker.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "core/files.hpp"
#include "core/process_clock.hpp"
#include "rpc/tensor_store.hpp"

namespace tilewright {
namespace {

/// The worker's end of the socket is its standard input.
constexpr int kParent = STDIN_FILENO;
constexpr int64_t kWorkerStoreBytes = int64_t{256} << 20;
constexpr double kLongestStretch = 100;
constexpr uint64_t kLargestMessage = uint64_t{1} << 36;
constexpr uint64_t kBufferBytes = uint64_t{128} << 10;

/// Messages over a socket, each after its length, within one time limit. Throws CrashError if the other side
/// has gone, and TimeoutError.
class Pipe {
 public:
  Pipe(int socket, pid_t other, double timeout_seconds, double longest_stretch,
       std::function<void()> on_wait = {})
      : socket_(socket),
        on_wait_(std::move(on_wait)),
        timeout_seconds_(timeout_seconds),
        longest_stretch_(longest_stretch),
        clock_(other) {}

  void send(const Archive& message) {
    // The many short pieces go together.
    const uint64_t size = packed_size(message, kMessageFormat);
    std::string pending(text_of(std::as_bytes(std::span(&size, 1))));
    write_archive(message, kMessageFormat, [&](std::span<const std::byte> piece) {
      if (pending.size() + piece.size() <= kBufferBytes) {
        pending += text_of(piece);
        return;
      }
      send_bytes(bytes_of(std::exchange(pending, {})));
      send_bytes(piece);
    });
    send_bytes(bytes_of(pending));
  }

  Inbox receive() {
    uint64_t size = 0;
    receive_bytes(std::as_writable_bytes(std::span(&size, 1)));
    if (size > kLargestMessage) throw CrashError("the worker's reply is damaged");
    Inbox inbox(size);
    for (std::vector<std::byte> buffer; size > 0; size -= buffer.size()) {
      buffer.resize(std::min(size, kBufferBytes));
      receive_bytes(buffer);
      inbox.append(buffer);
    }
    return inbox;
  }

 private:
  void send_bytes(std::span<const std::byte> bytes) {
    while (!bytes.empty())
      bytes = bytes.subspan(
          settle(::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL), POLLOUT));
  }

  void receive_bytes(std::span<std::byte> bytes) {
    while (!bytes.empty())
      bytes = bytes.subspan(settle(recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT), POLLIN));
  }

  /// The number of bytes that a call moved. If it would have blocked, waits for `event` and returns 0.
  size_t settle(ssize_t moved, short event) const {
    if (moved > 0) return moved;
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) throw CrashError("the worker has gone");
    const double waited = clock_.wall_seconds();
    if (clock_.has_passed(timeout_seconds_) || waited >= longest_stretch_ * timeout_seconds_)
      throw TimeoutError("timed out: the worker was killed after {} s", timeout_seconds_);
    pollfd waiting{socket_, event, 0};
    const double longest_ms = on_wait_ ? kWaitingMs : 60e3;
    const int ready =
        poll(&waiting, 1, static_cast<int>(std::clamp((timeout_seconds_ - waited) * 1000, 20.0, longest_ms)));
    if (ready == 0 && on_wait_) on_wait_();
    return 0;
  }

  int socket_;
  std::function<void()> on_wait_;
  double timeout_seconds_, longest_stretch_;
  ProcessClock clock_;
};

constexpr const char* kAgent = "tilewright-agent";

Archive serve(const std::function<Message(const Message&)>& handle, TensorStore& store,
              const Inbox& received) {
  try {
    Message request = parse_message(received.open());
    if (auto asking = store.complete(request)) return *asking;
    return handle(request).pack();
  } catch (const std::exception&) {
    return current_error_reply();
  }
}

}  // namespace

void serve_parent(const std::function<Message(const Message&)>& handle) {
  // An agent's connections would otherwise stay open in here.
  for (int descriptor = STDERR_FILENO + 1; descriptor < 1024; ++descriptor) close(descriptor);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // A kernel that never ends must not outlive a parent that was killed.
  std::thread([] {
    for (pollfd parent{kParent, POLLRDHUP, 0}; poll(&parent, 1, -1) <= 0;) {
    }
    _exit(0);
  }).detach();

  TensorStore store(kWorkerStoreBytes);
  try {
    for (Pipe pipe(kParent, getppid(), std::numeric_limits<double>::infinity(), 1);;)
      pipe.send(serve(handle, store, pipe.receive()));
  } catch (const std::exception&) {
    _exit(1);
  }
}

std::filesystem::path worker_program(const std::filesystem::path& usual) {
  const char* chosen = std::getenv("TILEWRIGHT_WORKER");
  return chosen != nullptr && *chosen != '\0' ? chosen : usual;
}

std::filesystem::path installed_program(const std::string& name) {
  std::error_code ignored;
  const auto own_folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&installed_program), &library);
  // For a program, this is the name that it was called by, which may have no folder or be a link.
  const auto folder =
      std::filesystem::path(library.dli_fname != nullptr ? library.dli_fname : "").parent_path();
  const auto chosen_folder = absolute(worker_program("/"), ignored).parent_path();
  for (const auto& place : {folder, folder / "../bin", folder / "../../bin", own_folder, chosen_folder}) {
    if (place.is_absolute() && is_regular_file(place / name, ignored)) return place / name;
  }
  return own_folder / name;
}

bool has_local_worker() {
  std::error_code ignored;
  return !worker_program({}).empty() || exists(installed_program(kAgent), ignored);
}

std::unique_ptr<Channel> open_worker() {
  return std::make_unique<WorkerProcess>(worker_program(installed_program(kAgent)), true, kLongestStretch);
}

void WorkerProcess::start() {
  const std::scoped_lock lock(mutex_);
  if (interrupted_) throw CrashError("the worker was stopped");
  if (process_ != 0) return;
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw DeviceError("cannot make a socket for a worker: {}", std::generic_category().message(errno));
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], kParent);
  // Drivers print, and the standard output is for results.
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  // In a group of its own, so that Ctrl-C does not look like a crash of the kernel.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::string program = program_.string(), argument = kWorkerArgument;
  const std::array<char*, 3> arguments = {program.data(), argument.data(), nullptr};
  pid_t process = 0;
  const int failure = posix_spawn(&process, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (failure != 0) {
    close(ends[0]);
    throw InputError("cannot start the worker {}: {}; set TILEWRIGHT_WORKER to the path of tilewright-agent",
                     program, std::generic_category().message(failure));
  }
  process_ = process;
  socket_ = ends[0];
}

int WorkerProcess::stop() {
  const std::scoped_lock lock(mutex_);
  if (process_ == 0) return 0;
  // The group holds the linker too, where a driver has started one.
  if (kill(-process_, SIGKILL) != 0) kill(process_, SIGKILL);
  int status = 0;
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  close(socket_);
  process_ = 0;
  return status;
}

bool WorkerProcess::was_interrupted() {
  const std::scoped_lock lock(mutex_);
  return interrupted_;
}

void WorkerProcess::interrupt() {
  const std::scoped_lock lock(mutex_);
  interrupted_ = true;
  if (process_ != 0) shutdown(socket_, SHUT_RDWR);
}

Archive WorkerProcess::call(const Archive& request, double timeout_seconds,
                            const std::function<void()>& on_wait) {
  start();
  Pipe pipe(socket_, process_, timeout_seconds, longest_stretch_, on_wait);
  const auto exchange = [&](const Archive& message) {
    pipe.send(message);
    return pipe.receive().open();
  };
  try {
    return by_hash_ ? send_by_hash(request, exchange) : exchange(request);
  } catch (const CrashError&) {
    const int status = stop();
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && !was_interrupted())
      throw CrashError(
          "the worker crashed: it was killed from outside, as happens when its machine runs out of memory");
    if (WIFSIGNALED(status)) throw CrashError("the worker crashed: {}", strsignal(WTERMSIG(status)));
    throw CrashError("the worker ended with status {}", WEXITSTATUS(status));
  } catch (...) {
    stop();
    throw;
  }
}

}  // namespace tilewright
