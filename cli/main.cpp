#include "autotune/build_process.hpp"
#include "cli/command.hpp"

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == tilewright::kWorkerArgument) tilewright::serve_builds();
  namespace cli = tilewright::cli;
  cli::Command program("tilewright", "Compiles, tunes and checks neural networks for CPUs and OpenCL GPUs");
  cli::add_devices(program);
  cli::add_inspect(program);
  cli::add_run(program);
  cli::add_check(program);
  cli::add_bench(program);
  cli::add_tune(program);
  cli::add_compile(program);
  cli::add_report(program);
  cli::add_records(program);
  return program.main(argc, argv);
}
