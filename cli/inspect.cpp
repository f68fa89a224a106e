// tilewright inspect
#include <set>

#include "api/compiler.hpp"
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/terminal.hpp"
#include "runtime/descriptions.hpp"

namespace tilewright::cli {
namespace {

struct InspectFlags : Flags {
  bool source = false;
};

struct Inspection {
  Package package;
  /// What --precision auto kept in fp32.
  LayerNames fp32_layers;
};

Inspection inspection_of(const Flags& flags) {
  if (has_signature(flags.model, kPackageFormat)) return {load_compiled(flags)};
  const Model model = load_model(flags);
  Compiler compiler(flags.target(), flags.compile_options(model.inputs), Purpose::Compile);
  return {compiler.generate(model.graph), compiler.targets().front().fp32_layers};
}

Json inspection_json(const Package& package, bool with_source) {
  Json json = package_json(package);
  Json& kernels = json["kernels"] = Json::array();
  for (size_t index = 0; index < package.steps.size(); ++index) {
    const Step& step = package.steps[index];
    if (step.kind == StepKind::Transfer) continue;
    kernels.push_back(kernel_json(step, index));
    if (!with_source) continue;
    std::string source;
    for (const Launch& launch : step.launches) source += package.programs[launch.program].source;
    kernels.back()["source"] = source;
  }
  return json;
}

/// Each program once, under a comment that names its first kernel.
void print_sources(const Package& package) {
  std::set<int> printed;
  for (size_t index = 0; index < package.steps.size(); ++index) {
    for (const Launch& launch : package.steps[index].launches) {
      if (!printed.insert(launch.program).second) continue;
      // As JSON, a layer's name cannot hold the line break that would end the comment.
      fmt::print("// {}\n{}\n", to_text(describe_step(package, index)),
                 package.programs[launch.program].source);
    }
  }
}

void print_kernels(const Package& package) {
  std::vector<std::vector<std::string>> rows = {
      {"#", "ops", "shapes", "target", "schedule", "tuned", "reason"}};
  for (size_t index = 0; index < package.steps.size(); ++index) {
    const Step& step = package.steps[index];
    rows.push_back({std::to_string(index), ops_text(step), shapes_text(step), step.target, step.schedule,
                    step.tuned ? "yes" : "no", step.reason});
  }
  print_table(rows);
  fmt::print("\n");
  for (const NamedView& port : package.inputs)
    fmt::print("input  \"{}\" {}\n", port.name, to_string(port.view.type));
  for (const NamedView& port : package.outputs)
    fmt::print("output \"{}\" {}\n", port.name, to_string(port.view.type));
  fmt::print("{}\n", package_text(package));
}

int inspect(const InspectFlags& flags) {
  const auto [package, fp32_layers] = inspection_of(flags);
  if (flags.json) {
    Json json = inspection_json(package, flags.source);
    if (flags.precision == "auto") json["fp32_layers"] = fp32_layers;
    print_json(json);
  } else if (flags.source) {
    print_sources(package);
  } else {
    print_kernels(package);
  }
  return kSuccess;
}

}  // namespace

void add_inspect(Command& program) {
  const auto flags = std::make_shared<InspectFlags>();
  Command command = program.subcommand("inspect", "Show a model's kernels, and the reason for each choice");
  flags->add_model_flags(command);
  command.flag("--source", flags->source, "Print the kernels' code");
  command.action([flags] { return inspect(*flags); });
}

}  // namespace tilewright::cli
