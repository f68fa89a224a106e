// tilewright compile
#include "cli/deployment_file.hpp"
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/terminal.hpp"
#include "targets/target_string.hpp"

namespace tilewright::cli {
namespace {

struct CompileFlags : Flags {
  std::string output;
  std::vector<std::string> variants, self_test;

  CompileOptions options_for(const Graph& graph, const TensorMap& model_inputs = {}) const {
    CompileOptions options = compile_options(model_inputs);
    for (const std::string& list : variants) {
      for (const std::string& variant : split_list(list)) options.variants.push_back(variant);
    }
    const std::vector<Port> ports = graph.given_inputs();
    if (!self_test.empty())
      options.self_test = read_arrays(self_test, ports.size() == 1 ? ports[0].name : "");
    return options;
  }
};

void limit_launches(Package& package, double max_kernel_ms) {
  package.max_kernel_ms = max_kernel_ms;
  for (Package& other : package.other_variants) other.max_kernel_ms = max_kernel_ms;
}

void print_saved(const std::filesystem::path& path, const Package& package) {
  if (package.variant_name.empty()) {
    fmt::print("{}: {}\n", path.string(), package_text(package));
    return;
  }
  std::error_code ignored;
  fmt::print(
      "{}: {}\n", path.string(),
      is_regular_file(path, ignored) ? format_bytes(static_cast<int64_t>(file_size(path))) : "written");
  print_variants(package);
}

/// Compiles all the models before it writes any package.
int save_deployment(const CompileFlags& flags) {
  if (!flags.shapes.empty() || !flags.inputs.empty() || !flags.cut_at.empty() || !flags.weights.empty() ||
      !flags.entry.empty() || !flags.states.empty() || !flags.added_entries.empty())
    throw InputError(
        "a deployment file gives each model's shapes, outputs and weights itself: leave out --shape, "
        "--input, --outputs, --weights, --state and --entry");
  std::vector<std::pair<std::filesystem::path, Package>> packages;
  for (const DeployedModel& model : load_deployment(flags.model, terminal_reporter())) {
    CompileOptions options = flags.options_for(model.graph);
    if (flags.winograd.empty()) options.winograd_tile = model.winograd_tile;
    print_notes(model.graph.origin);
    Package package =
        compile(model.graph, flags.targets.empty() && flags.variants.empty() ? model.target : flags.target(),
                options);
    limit_launches(package, flags.max_kernel_ms > 0 ? flags.max_kernel_ms : model.max_kernel_ms);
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
    if (!flags.json) print_saved(path, package);
  }
  if (flags.json) print_json({{"packages", list}});
  return kSuccess;
}

int save(const CompileFlags& flags) {
  if (is_deployment_file(flags.model)) return save_deployment(flags);
  if (flags.output.empty()) throw InputError("expected -o FILE, the package to write, such as model.twp");
  flags.check_output(flags.output, flags.self_test);
  const Model model = load_model(flags);
  Package package = compile(model.graph, flags.target(), flags.options_for(model.graph, model.inputs));
  limit_launches(package, flags.max_kernel_ms);
  save_package(package, flags.output);
  if (flags.json) {
    Json json = package_json(package);
    json["package"] = flags.output;
    print_json(json);
  } else {
    print_saved(flags.output, package);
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
  command
      .option("--for", "LIST", flags->variants,
              "A variant for each of these profiles or targets, as in mali-g52,adreno-730,cpu")
      .option("--self-test", "FILE", flags->self_test,
              "Inputs on which a session tries a variant, once for each device and driver");
  command.action([flags] { return save(*flags); });
}

}  // namespace tilewright::cli
