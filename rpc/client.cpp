// The Channel to an agent.
#include <httplib.h>

#include <atomic>
#include <csignal>
#include <random>

#include "core/timing.hpp"
#include "rpc/protocol.hpp"
#include "rpc/tensor_store.hpp"

namespace tilewright {
namespace {

constexpr double kConnectSeconds = 5, kCloseSeconds = 1, kLongestSeconds = 1e6;
/// About five seconds.
constexpr int kPulsesBeforeNote = 20;

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::chrono::milliseconds duration_of(double seconds) {
  return std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
}

/// "scheme://host:port", with http as the default.
std::string normal_url(const std::string& typed) {
  std::string url = typed.find("://") == std::string::npos ? "http://" + typed : typed;
  if (url.ends_with('/')) url.pop_back();
  const size_t host = url.find("://") + 3, colon = url.rfind(':');
  const std::string port = url.substr(colon + 1);
  const bool has_port = colon > host && !port.empty() && port.size() <= 5 &&
                        port.find_first_not_of("0123456789") == std::string::npos && std::stoi(port) <= 65535;
  if (!(url.starts_with("http://") || url.starts_with("https://")) || !has_port ||
      url.find_first_of("/?#@ ", host) != std::string::npos) {
    throw InputError("expected an agent's address, such as http://127.0.0.1:9190, got \"{}\"", typed);
  }
  return url;
}

/// The library's own reading of a URL fails on an IPv6 address with letters before version 0.12.
std::unique_ptr<httplib::ClientImpl> connect_to(const std::string& url) {
  const size_t start = url.find("://") + 3, colon = url.rfind(':');
  std::string host = url.substr(start, colon - start);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const int port = std::stoi(url.substr(colon + 1));
  if (url.starts_with("https")) return std::make_unique<httplib::SSLClient>(host, port);
  return std::make_unique<httplib::ClientImpl>(host, port);
}

/// Writing to a connection that has closed raises SIGPIPE, and the handling of signals belongs to the
/// program.
class NoBrokenPipeSignal {
 public:
  NoBrokenPipeSignal() {
    sigemptyset(&blocked_);
    sigaddset(&blocked_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &blocked_, &before_);
  }
  ~NoBrokenPipeSignal() {
    const timespec at_once{};
    sigtimedwait(&blocked_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t blocked_{}, before_{};
};

/// A device that loses power closes nothing. These probes notice it in about ten seconds.
void probe_when_idle(int socket) {
  const auto set = [&](int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof(value));
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 4);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 2);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
}

class AgentChannel : public Channel {
 public:
  AgentChannel(const Remote& remote, Reporter reporter)
      : url_(normal_url(remote.url)),
        token_(remote.token.empty() ? from_environment("TILEWRIGHT_TOKEN") : remote.token),
        client_(connect_to(url_)),
        reporter_(std::move(reporter)) {
    if (token_.empty())
      throw DeviceError("the agent at {} needs a token: set TILEWRIGHT_TOKEN to the one it was started with",
                        url_);
    const std::string ca_file =
        remote.ca_file.empty() ? from_environment("TILEWRIGHT_CA_FILE") : remote.ca_file.string();
    if (!ca_file.empty()) client_->set_ca_cert_path(ca_file);
    client_->set_tcp_nodelay(true);
    client_->set_socket_options(probe_when_idle);
  }
  ~AgentChannel() override { close_worker(); }

  Archive call(const Archive& request, double timeout_seconds) override {
    return send_by_hash(request, [&](const Archive& message) {
      if (interrupted_) throw ConnectionError("the request to {} was cancelled", url_);
      const std::string reply = post(protocol::kCallPath, pack_archive(message, kMessageFormat),
                                     std::min(timeout_seconds, kLongestSeconds));
      try {
        return unpack_archive(reply, kMessageFormat);
      } catch (const InputError& error) {
        throw ConnectionError("the reply from {} cannot be read: {}", url_, error.what());
      }
    });
  }

  void reset() override { close_worker(); }

  void interrupt() override {
    interrupted_ = true;
    client_->stop();
  }

 private:
  static std::string new_worker_name() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
  }

  void close_worker() {
    try {
      if (max_request_bytes_) post(protocol::kClosePath, "", kCloseSeconds);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the agent ends idle workers by itself.
    }
    worker_ = new_worker_name();
  }

  std::string post(const char* path, std::string body, double timeout_seconds) {
    if (max_request_bytes_ && body.size() > *max_request_bytes_) refuse_size(body.size());
    // This bounds a silence, and the agent's pulses end one. Its own time-out says more, and so comes first.
    const double patience = 2 * timeout_seconds + 1;
    client_->set_connection_timeout(duration_of(std::min(kConnectSeconds, patience)));
    client_->set_read_timeout(duration_of(patience));
    client_->set_write_timeout(duration_of(patience));
    const size_t request_bytes = body.size();
    httplib::Request request;
    request.method = "POST";
    request.path = path;
    request.headers = {{"Authorization", "Bearer " + token_},
                       {"Content-Type", protocol::kContentType},
                       {protocol::kVersionHeader, std::to_string(kMessageFormat.version)},
                       {protocol::kWorkerHeader, worker_},
                       {protocol::kTimeoutHeader, fmt::format("{}", timeout_seconds)},
                       {protocol::kPulseHeader, "1"}};
    request.body = std::move(body);
    std::string reply;
    Stopwatch silence;
    int queueing = 0;
    std::exception_ptr cancellation;
    request.content_receiver = [&](const char* data, size_t size, auto... /*progress*/) {
      silence = {};
      std::string_view piece(data, size);
      for (; reply.empty() &&
             (piece.starts_with(protocol::kWorkingPulse) || piece.starts_with(protocol::kQueueingPulse));
           piece.remove_prefix(1)) {
        if (piece[0] != protocol::kQueueingPulse || ++queueing != kPulsesBeforeNote) continue;
        try {
          reporter_.note(
              fmt::format("waiting for the agent at {}: another client is timing on its device", url_));
        } catch (...) {
          cancellation = std::current_exception();
        }
      }
      reply += piece;
      return !cancellation;
    };
    const NoBrokenPipeSignal no_signal;
    httplib::Response response;
    httplib::Error error = httplib::Error::Success;
    const bool is_answered = client_->send(request, response, error);
    if (cancellation) std::rethrow_exception(cancellation);
    if (!is_answered) fail(error, silence.milliseconds() >= 0.99 * patience * 1000, patience);
    check(response, reply, request_bytes);
    return reply;
  }

  [[noreturn]] void fail(httplib::Error error, bool ran_out_of_time, double patience) const {
    switch (error) {
      case httplib::Error::Connection:
      case httplib::Error::ConnectionTimeout:
        throw ConnectionError(
            "cannot reach an agent at {}: is tilewright-agent running, and its port forwarded?", url_);
      case httplib::Error::SSLLoadingCerts:
      case httplib::Error::SSLServerVerification:
        throw DeviceError(
            "cannot verify the certificate of {}: set TILEWRIGHT_CA_FILE to a file that vouches for it",
            url_);
      case httplib::Error::SSLConnection:
        throw ConnectionError("no TLS connection to {}: was the agent started with --tls-cert?", url_);
      default: break;
    }
    if (ran_out_of_time) throw ConnectionError("timed out: {} gave no answer in {} s", url_, patience);
    throw ConnectionError("the connection to {} was dropped{}", url_,
                          max_request_bytes_ ? "" : ": is an agent listening there, and does it want https?");
  }

  void check(const httplib::Response& response, const std::string& body, size_t request_bytes) {
    const std::string version = response.get_header_value(protocol::kVersionHeader);
    if (version.empty())
      throw ConnectionError("{} is not a Tilewright agent: it answered with HTTP status {}", url_,
                            response.status);
    if (response.status == protocol::kUnauthorized)
      throw DeviceError("the agent at {} refused the token: TILEWRIGHT_TOKEN must be the same at both ends",
                        url_);
    if (version != std::to_string(kMessageFormat.version)) {
      throw DeviceError(
          "version mismatch: the agent at {} speaks protocol {}, and this release {}; use one release at "
          "both ends",
          url_, version, kMessageFormat.version);
    }
    max_request_bytes_ =
        std::strtoull(response.get_header_value(protocol::kLimitHeader).c_str(), nullptr, 10);
    if (response.status == protocol::kTooLarge) refuse_size(request_bytes);
    if (response.status != protocol::kOk)
      throw DeviceError("the agent at {} answered with HTTP status {}: {}", url_, response.status, body);
  }

  [[noreturn]] void refuse_size(size_t bytes) const {
    throw DeviceError(
        "a request of {} bytes is above the {} that the agent at {} takes: raise its --max-request-mb", bytes,
        *max_request_bytes_, url_);
  }

  std::string url_, token_, worker_ = new_worker_name();
  std::unique_ptr<httplib::ClientImpl> client_;
  Reporter reporter_;
  /// Known once the agent has answered.
  std::optional<uint64_t> max_request_bytes_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace

std::unique_ptr<Channel> open_agent(const Remote& remote, const Reporter& reporter) {
  return std::make_unique<AgentChannel>(remote, reporter);
}

}  // namespace tilewright
