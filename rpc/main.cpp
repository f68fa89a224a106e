// tilewright-agent
#include <CLI/CLI.hpp>

#include "rpc/agent.hpp"
#include "rpc/service.hpp"
#include "rpc/worker.hpp"

namespace {

int fail(int status, const char* message) {
  std::cerr << "error: " << message << '\n';
  return status;
}

int serve(int argc, char** argv) {
  tilewright::AgentOptions options;
  int64_t request_megabytes = options.max_request_bytes >> 20, store_megabytes = options.store_bytes >> 20;
  std::string certificate, key;
  CLI::App app("Lends this machine to `tilewright --remote`. Whoever has TILEWRIGHT_TOKEN can run code here.",
               "tilewright-agent");
  app.set_version_flag("--version", "tilewright-agent " TILEWRIGHT_VERSION);
  app.add_option("--port", options.port, "0 for any free one (9190)")->check(CLI::Range(0, 65535));
  app.add_option("--host", options.host, "The address to listen on (127.0.0.1)");
  app.add_option("--tls-cert", certificate, "A PEM certificate, to serve https");
  app.add_option("--tls-key", key, "Its private key");
  app.add_option("--max-request-mb", request_megabytes, "The largest request (1024)")
      ->check(CLI::Range(1, 65536));
  app.add_option("--store-mb", store_megabytes, "Memory for tensors that were sent before (512)")
      ->check(CLI::Range(0, 65536));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (const char* token = std::getenv("TILEWRIGHT_TOKEN")) options.token = token;
  options.tls_certificate = certificate;
  options.tls_key = key;
  options.max_request_bytes = request_megabytes << 20;
  options.store_bytes = store_megabytes << 20;
  options.worker = tilewright::worker_program(std::filesystem::read_symlink("/proc/self/exe"));
  if (key.empty() && !options.host.starts_with("127.") && options.host != "localhost" &&
      options.host != "::1")
    std::cerr << "note: without TLS, anyone on the network can read the token and then run code here\n";
  tilewright::run_agent(options);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc == 2 && std::string_view(argv[1]) == tilewright::kWorkerArgument) {
      tilewright::Service service;
      tilewright::serve_parent(std::bind_front(&tilewright::Service::handle, &service));
    }
    return serve(argc, argv);
  } catch (const tilewright::InputError& error) {
    return fail(2, error.what());
  } catch (const std::exception& error) {
    return fail(3, error.what());
  }
}
