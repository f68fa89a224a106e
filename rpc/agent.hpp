// The server that lends a device to `--remote`. It runs whatever code a holder of its token sends.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace tilewright {

struct AgentOptions {
  std::string host = "127.0.0.1";
  /// 0 for any free one.
  int port = 9190;
  std::string token;
  /// PEM files; both or neither.
  std::filesystem::path tls_certificate, tls_key;
  int64_t max_request_bytes = int64_t{1024} << 20;
  /// How much of the tensors that it was sent it keeps.
  int64_t store_bytes = int64_t{512} << 20;
  /// The program that runs a worker.
  std::filesystem::path worker;
};

/// Prints its address on the standard output once it listens, and serves until the process is ended.
void run_agent(const AgentOptions& options);

}  // namespace tilewright
