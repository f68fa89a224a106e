// tilewright compile
#include "cli/deployment_file.hpp"
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/terminal.hpp"

namespace tilewright::cli {
namespace {

struct CompileFlags : Flags {
  std::string output;
};

/// Compiles all the models before it writes any package.
int save_deployment(const CompileFlags& flags) {
  if (!flags.shapes.empty() || !flags.inputs.empty() || !flags.cut_at.empty() || !flags.weights.empty())
    throw InputError(
        "a deployment file gives each model's shapes, outputs and weights itself: leave out --shape, "
        "--input, --outputs and --weights");
  std::vector<std::pair<std::filesystem::path, Package>> packages;
  for (const DeployedModel& model : load_deployment(flags.model, terminal_reporter())) {
    CompileOptions options = flags.compile_options();
    options.winograd_tile = model.winograd_tile;
    Package package = compile(model.graph, flags.targets.empty() ? model.target : flags.target(), options);
    package.max_kernel_ms = flags.max_kernel_ms > 0 ? flags.max_kernel_ms : model.max_kernel_ms;
    packages.emplace_back(std::filesystem::path(flags.output) / (model.name + ".twp"), std::move(package));
  }
  std::error_code failure;
  if (!flags.output.empty()) std::filesystem::create_directories(flags.output, failure);
  if (failure) throw InputError("cannot make the folder {}: {}", flags.output, failure.message());
  Json list = Json::array();
  for (const auto& [path, package] : packages) {
    save_package(package, path);
    list.push_back(package_json(package));
    list.back()["package"] = path.string();
    if (!flags.json) fmt::print("{}: {}\n", path.string(), package_text(package));
  }
  if (flags.json) print_json({{"packages", list}});
  return kSuccess;
}

int save(const CompileFlags& flags) {
  if (is_deployment_file(flags.model)) return save_deployment(flags);
  if (flags.output.empty()) throw InputError("expected -o FILE, the package to write, such as model.twp");
  flags.check_output(flags.output);
  const Model model = load_model(flags);
  Package package = compile(model.graph, flags.target(), flags.compile_options(model.inputs));
  package.max_kernel_ms = flags.max_kernel_ms;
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
  command.option(
      "-o,--output", "FILE", flags->output,
      "The package to write, such as model.twp; for a MACE deployment file, the folder for its packages");
  command.action([flags] { return save(*flags); });
}

}  // namespace tilewright::cli
