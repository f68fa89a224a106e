#include "rpc/agent.hpp"

#include <httplib.h>

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "core/files.hpp"
#include "core/timing.hpp"
#include "rpc/protocol.hpp"
#include "rpc/tensor_store.hpp"
#include "rpc/worker.hpp"

namespace tilewright {
namespace {

constexpr size_t kMaxWorkers = 32;
/// A worker that has had no request for this long belongs to a client that has died.
constexpr double kIdleWorkerMs = 10 * 60e3;
constexpr double kLongestTimeoutSeconds = 1e6;

using Pulse = std::function<void(char)>;

/// The clients' workers, by the names that they gave them.
class Workers {
 public:
  explicit Workers(std::filesystem::path program) : program_(std::move(program)) {}

  /// `pulse` is called while the request waits, and may throw to drop it.
  Archive call(const std::string& name, const Message& request, double timeout_seconds, const Pulse& pulse) {
    const std::shared_ptr<Entry> entry = find(name);
    const std::scoped_lock in_turn(entry->mutex);
    std::unique_lock device(timing_, std::defer_lock);
    if (const Json& action = request.head.at("do"); action == "measure" || action == "bench") {
      while (!device.try_lock_for(std::chrono::duration<double, std::milli>(kWaitingMs)))
        pulse(protocol::kQueueingPulse);
    }
    Archive reply =
        entry->process.call(request.pack(), timeout_seconds, [&] { pulse(protocol::kWorkingPulse); });
    const std::scoped_lock lock(mutex_);
    entry->unused = {};
    return reply;
  }

  void close(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    if (const auto removed = entries_.extract(name)) removed.mapped()->process.interrupt();
  }

  void close_idle() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const auto& named) { return idle_ms(named) > kIdleWorkerMs; });
  }

 private:
  struct Entry {
    explicit Entry(const std::filesystem::path& program) : process(program, false) {}
    WorkerProcess process;
    std::mutex mutex;
    Stopwatch unused;
  };
  using Entries = std::map<std::string, std::shared_ptr<Entry>>;

  /// Below 0 while a request holds the entry.
  static double idle_ms(const Entries::value_type& named) {
    return named.second.use_count() > 1 ? -1 : named.second->unused.milliseconds();
  }

  std::shared_ptr<Entry> find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
    if (entries_.size() >= kMaxWorkers) {
      const auto idlest =
          std::max_element(entries_.begin(), entries_.end(),
                           [](const auto& a, const auto& b) { return idle_ms(a) < idle_ms(b); });
      if (idle_ms(*idlest) < 0) throw DeviceError("all {} of the agent's workers are busy", kMaxWorkers);
      entries_.erase(idlest);
    }
    return entries_[name] = std::make_shared<Entry>(program_);
  }

  std::filesystem::path program_;
  std::mutex mutex_;
  Entries entries_;
  /// Timing has the device to itself, whichever clients ask for it.
  std::timed_mutex timing_;
};

void close_idle_workers(Workers& workers, const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  for (std::unique_lock lock(mutex); !stop.stop_requested(); workers.close_idle())
    stopped.wait_for(lock, stop, std::chrono::seconds(30), [] { return false; });
}

uint64_t length_of(const httplib::Request& request) {
  return std::strtoull(request.get_header_value("Content-Length").c_str(), nullptr, 10);
}

/// The status with which to refuse a request before its body is read, or kOk.
int screen(const httplib::Request& request, const AgentOptions& options) {
  const std::string given = request.get_header_value("Authorization"), wanted = "Bearer " + options.token;
  if (given.size() != wanted.size() || CRYPTO_memcmp(given.data(), wanted.data(), wanted.size()) != 0)
    return protocol::kUnauthorized;
  if (request.get_header_value(protocol::kVersionHeader) != std::to_string(kMessageFormat.version))
    return protocol::kWrongVersion;
  // A chunked or compressed body could grow past the limit.
  if (!request.has_header("Content-Length") || request.has_header("Transfer-Encoding") ||
      request.has_header("Content-Encoding")) {
    return protocol::kBadRequest;
  }
  return length_of(request) > static_cast<uint64_t>(options.max_request_bytes) ? protocol::kTooLarge
                                                                               : protocol::kOk;
}

/// A request that has been read, and waits for its answer.
struct Call {
  std::string worker;
  double timeout_seconds = 0;
  bool wants_pulses = false;
  Inbox body;
};

Archive answer(const Call& call, Workers& workers, TensorStore& store, const Pulse& pulse) {
  try {
    if (!(call.timeout_seconds > 0 && call.timeout_seconds <= kLongestTimeoutSeconds))
      throw InputError("the request has no valid time-out");
    Message message = parse_message(call.body.open());
    if (auto asking = store.complete(message)) return *asking;
    return workers.call(call.worker, message, call.timeout_seconds, pulse);
  } catch (const std::exception&) {
    return current_error_reply();
  }
}

/// The work is done while the reply is being sent, so that the connection can be watched meanwhile.
void serve_call(const httplib::Request& request, httplib::Response& response,
                const httplib::ContentReader& read, Workers& workers, TensorStore& store) {
  Call call{request.get_header_value(protocol::kWorkerHeader),
            std::strtod(request.get_header_value(protocol::kTimeoutHeader).c_str(), nullptr),
            request.has_header(protocol::kPulseHeader), Inbox(length_of(request))};
  if (request.is_multipart_form_data()) {
    response.status = protocol::kBadRequest;
    return;
  }
  read([&](const char* data, size_t size) {
    call.body.append(bytes_of({data, size}));
    return true;
  });
  response.set_chunked_content_provider(protocol::kContentType, [&, call](size_t, httplib::DataSink& sink) {
    const Archive reply = answer(call, workers, store, [&](char pulse) {
      if (call.wants_pulses && !sink.write(&pulse, 1)) throw ConnectionError("the client has gone");
    });
    // The library copies each piece that it is given.
    constexpr size_t kLongestPiece = size_t{256} << 10;
    std::string pending;
    bool is_open = true;
    const auto flush = [&] {
      is_open = is_open && (pending.empty() || sink.write(pending.data(), pending.size()));
      pending.clear();
    };
    write_archive(reply, kMessageFormat, [&](std::span<const std::byte> bytes) {
      for (size_t start = 0; start < bytes.size(); start += kLongestPiece) {
        pending += text_of(bytes).substr(start, kLongestPiece);
        if (pending.size() >= kLongestPiece) flush();
      }
    });
    flush();
    sink.done();
    return is_open;
  });
}

std::unique_ptr<httplib::Server> make_server(const AgentOptions& options) {
  if (options.tls_certificate.empty() != options.tls_key.empty())
    throw InputError("TLS needs both --tls-cert and --tls-key");
  if (options.tls_key.empty()) return std::make_unique<httplib::Server>();
  auto server =
      std::make_unique<httplib::SSLServer>(options.tls_certificate.c_str(), options.tls_key.c_str());
  if (!server->is_valid()) {
    throw InputError("cannot use {} and {}: expected a PEM certificate and its key",
                     options.tls_certificate.string(), options.tls_key.string());
  }
  return server;
}

}  // namespace

void run_agent(const AgentOptions& options) {
  if (options.token.empty())
    throw InputError("the agent runs the code that it is sent, so it needs a secret: set TILEWRIGHT_TOKEN");
  Workers workers(options.worker);
  TensorStore store(options.store_bytes);
  const std::unique_ptr<httplib::Server> server = make_server(options);
  const std::jthread janitor([&](const std::stop_token& stop) { close_idle_workers(workers, stop); });
  // More threads than workers, so that a request to close a busy worker is always heard.
  server->new_task_queue = [] { return new httplib::ThreadPool(kMaxWorkers + 4); };
  server->set_tcp_nodelay(true)
      .set_keep_alive_max_count(1)
      .set_read_timeout(30)
      .set_write_timeout(30)
      .set_payload_max_length(options.max_request_bytes)
      .set_default_headers({{protocol::kVersionHeader, std::to_string(kMessageFormat.version)},
                            {protocol::kLimitHeader, std::to_string(options.max_request_bytes)}});
  // The library's default would let a second agent share the port unnoticed.
  server->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server->set_pre_routing_handler([&](const httplib::Request& request, httplib::Response& response) {
    const int status = screen(request, options);
    if (status == protocol::kOk) return httplib::Server::HandlerResponse::Unhandled;
    response.status = status;
    return httplib::Server::HandlerResponse::Handled;
  });
  server->Post(protocol::kCallPath, [&](const httplib::Request& request, httplib::Response& response,
                                        const httplib::ContentReader& read) {
    serve_call(request, response, read, workers, store);
  });
  server->Post(protocol::kClosePath, [&](const httplib::Request& request, httplib::Response&) {
    workers.close(request.get_header_value(protocol::kWorkerHeader));
  });

  const int port = options.port == 0                                  ? server->bind_to_any_port(options.host)
                   : server->bind_to_port(options.host, options.port) ? options.port
                                                                      : -1;
  if (port < 0)
    throw DeviceError("cannot listen on {} port {}: it is in use, or not this machine's", options.host,
                      options.port);
  const bool is_ipv6 = options.host.find(':') != std::string::npos;
  fmt::print("listening on {}://{}:{}\n", options.tls_key.empty() ? "http" : "https",
             is_ipv6 ? '[' + options.host + ']' : options.host, port);
  std::ignore = std::fflush(stdout);
  if (!server->listen_after_bind()) throw DeviceError("the agent stopped listening on port {}", port);
}

}  // namespace tilewright
