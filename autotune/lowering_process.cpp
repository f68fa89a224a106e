#include "autotune/lowering_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <sstream>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/process_clock.hpp"
#include "runtime/package_file.hpp"

namespace tilewright {
namespace {

// A reply starts with one of these.
constexpr char kPackageReply = 'P', kErrorReply = 'E';

bool send_message(int socket, std::string_view message) {
  const uint64_t size = message.size();
  for (std::string_view rest : {text_of(std::as_bytes(std::span(&size, 1))), message}) {
    while (!rest.empty()) {
      const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return false;
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
  }
  return true;
}

using Patience = std::function<bool()>;

bool receive_exactly(int socket, std::span<std::byte> rest, const Patience& keep_waiting) {
  constexpr int kPollMilliseconds = 100;
  while (!rest.empty()) {
    if (!keep_waiting()) return false;
    pollfd watched{.fd = socket, .events = POLLIN};
    if (poll(&watched, 1, kPollMilliseconds) <= 0) continue;
    const ssize_t received = recv(socket, rest.data(), rest.size(), 0);
    if (received == 0 || (received < 0 && errno != EINTR)) return false;
    rest = rest.subspan(std::max<ssize_t>(received, 0));
  }
  return true;
}

/// Nothing if the other end has gone or the patience has run out.
std::optional<std::string> receive_message(int socket, const Patience& keep_waiting) {
  uint64_t size = 0;
  if (!receive_exactly(socket, std::as_writable_bytes(std::span(&size, 1)), keep_waiting))
    return std::nullopt;
  std::string message(size, '\0');
  if (!receive_exactly(socket, std::as_writable_bytes(std::span(message)), keep_waiting)) return std::nullopt;
  return message;
}

std::string encode_request(size_t task, const Choice& choice) {
  std::string request = fmt::format("{}\n{}\n", task, choice.schedule);
  for (const auto& [knob, value] : choice.config) request += fmt::format("{} {}\n", value, knob);
  return request;
}

std::string answer(const std::string& request, const LoweringProcess::Generator& generator) {
  std::istringstream lines(request);
  size_t task = 0;
  Choice choice;
  std::getline((lines >> task).ignore(), choice.schedule);
  std::string knob;
  for (int64_t value = 0; std::getline((lines >> value).ignore(), knob);) choice.config[knob] = value;
  try {
    return kPackageReply + package_to_bytes(generator(task, choice));
  } catch (const std::exception& error) {
    return kErrorReply + std::string(error.what());
  }
}

[[noreturn]] void serve(int socket, const LoweringProcess::Generator& generator) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Out of the terminal's group, so that Ctrl-C does not look like a candidate's crash.
  setpgid(0, 0);
  // Copies of the other lanes' sockets would keep their ends from seeing a hang-up.
  constexpr int kOwnSocket = 3;
  dup2(socket, kOwnSocket);
  fcntl(kOwnSocket, F_SETFD, FD_CLOEXEC);
  closefrom(kOwnSocket + 1);
  while (const std::optional<std::string> request = receive_message(kOwnSocket, [] { return true; })) {
    if (!send_message(kOwnSocket, answer(*request, generator))) break;
  }
  // The parent's destructors and buffered output are not this process's to run or to flush.
  _exit(0);
}

}  // namespace

void LoweringProcess::start() {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    throw DeviceError("Cannot start a process for lowering: {}", std::strerror(errno));
  }
  child_ = fork();
  if (child_ == 0) serve(sockets[1], generator_);
  const int failure = errno;
  close(sockets[1]);
  socket_ = sockets[0];
  if (child_ < 0) {
    close(socket_);
    throw DeviceError("Cannot start a process for lowering: {}", std::strerror(failure));
  }
}

int LoweringProcess::stop() {
  if (child_ < 0) return 0;
  // The group holds the linker that the child may be running. The child may not have formed it yet.
  kill(-child_, SIGKILL);
  kill(child_, SIGKILL);
  int status = 0;
  while (waitpid(child_, &status, 0) < 0 && errno == EINTR) {
  }
  close(socket_);
  child_ = -1;
  return status;
}

std::optional<Lowered> LoweringProcess::lower(size_t task, const Choice& choice, double timeout_seconds,
                                              Deadline end) {
  if (child_ < 0) start();
  const ProcessClock clock(child_);
  const auto has_ended = [&] { return cancelled_ || Deadline::clock::now() >= end; };
  const auto in_time = [&] { return !has_ended() && !clock.has_passed(timeout_seconds); };
  const bool sent = send_message(socket_, encode_request(task, choice));
  const std::optional<std::string> reply = sent ? receive_message(socket_, in_time) : std::nullopt;
  if (!reply) {
    const bool late = !in_time();
    const int status = stop();
    if (has_ended()) return std::nullopt;
    if (late) return Lowered{TrialStatus::TimedOut, "lowering did not finish in time"};
    return Lowered{
        TrialStatus::Crashed,
        fmt::format("lowering crashed: {}", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited")};
  }
  const std::string_view body = std::string_view(*reply).substr(1);
  if (reply->front() == kErrorReply) return Lowered{TrialStatus::Failed, std::string(body)};
  try {
    return Lowered{.package = std::make_shared<const Package>(package_from_bytes(bytes_of(body)))};
  } catch (const InputError& error) {
    return Lowered{TrialStatus::Failed, error.what()};
  }
}

}  // namespace tilewright
