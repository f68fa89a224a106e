// tilewright compile
#include "cli/describe.hpp"
#include "cli/flags.hpp"

namespace tilewright::cli {
namespace {

struct CompileFlags : Flags {
  std::string output;
};

int save(const CompileFlags& flags) {
  if (std::error_code ignored; std::filesystem::equivalent(flags.model, flags.output, ignored))
    throw InputError("-o names the model itself; expected a file for the package, such as model.twp");
  const Model model = load_model(flags);
  const Package package = compile(model.graph, flags.target(), flags.compile_options(model.inputs));
  save_package(package, flags.output);
  if (flags.json) {
    Json json = package_json(package);
    json["package"] = flags.output;
    print_json(json);
  } else {
    fmt::print("{}: {}\n", flags.output, package_text(package));
  }
  return kSuccess;
}

}  // namespace

void add_compile(Command& program) {
  const auto flags = std::make_shared<CompileFlags>();
  Command command =
      program.subcommand("compile", "Save a package, which run, bench and the runtime library take");
  flags->add_model_flags(command);
  command.option("-o,--output", "FILE", flags->output, "The package to write, such as model.twp").required();
  command.action([flags] { return save(*flags); });
}

}  // namespace tilewright::cli
