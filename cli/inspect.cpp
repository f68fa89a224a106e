// tilewright inspect
#include <fmt/ranges.h>
#include <set>

#include "api/compiler.hpp"
#include "api/quantize.hpp"
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/terminal.hpp"
#include "runtime/descriptions.hpp"
#include "runtime/variants/ranking.hpp"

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

/// The one that a session here would try first, or else the package's first.
Package likeliest_variant(const Package& package, const Flags& flags) {
  std::vector<Package> variants;
  for (const Package* variant : variants_of(package)) variants.push_back(*variant);
  for (const RankedVariant& candidate : rank_variants(variants, session_options(flags))) {
    if (candidate.obstacle.empty()) return *candidate.variant;
  }
  return package;
}

Inspection inspection_of(const Flags& flags) {
  if (has_signature(flags.model, kPackageFormat)) return {load_compiled(flags)};
  const Model model = load_model(flags);
  const CompileOptions options = flags.compile_options(model.inputs);
  Compiler compiler(flags.target(), options, Purpose::Compile);
  const QuantizedModel quantized = quantize_for(model.graph, options);
  Package package = compiler.generate(quantized.graph);
  package.quantization = quantized.report;
  return {std::move(package), compiler.targets().front().fp32_layers};
}

std::set<size_t> steps_of(const Convoy& convoy) {
  std::set<size_t> steps;
  for (const Convoy::Member& member : convoy.members) steps.insert(member.step);
  return steps;
}

Json inspection_json(const Package& package, bool with_source) {
  Json json = package_json(package);
  Json& kernels = json["kernels"] = Json::array();
  for (size_t index = 0; index < package.steps.size(); ++index) {
    const Step& step = package.steps[index];
    if (step.kind == StepKind::Loop)
      json["loops"].push_back(
          {{"index", index}, {"steps", step.repeat.steps}, {"trips", to_string(step.repeat.trips)}});
    if (!step.computes()) continue;
    kernels.push_back(kernel_json(step, index));
    if (!with_source) continue;
    std::string source;
    for (const Launch& launch : step.launches) source += package.programs[launch.program].source;
    kernels.back()["source"] = source;
  }
  for (const Convoy& convoy : package.convoys) {
    Json& added = json["convoys"].emplace_back(
        Json{{"kernels", steps_of(convoy)}, {"program", package.programs[convoy.program].entry}});
    if (with_source) added["source"] = package.programs[convoy.program].source;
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
  for (const Convoy& convoy : package.convoys) {
    if (printed.insert(convoy.program).second)
      fmt::print("// the convoy of kernels {}\n{}\n", fmt::join(steps_of(convoy), ", "),
                 package.programs[convoy.program].source);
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
  for (const Convoy& convoy : package.convoys)
    fmt::print("convoy of kernels {}\n", fmt::join(steps_of(convoy), ", "));
  for (const Entry* entry : entries_of(package)) {
    if (!package.other_entries.empty())
      fmt::print("entry point \"{}\", from step {}\n", entry->origin.entry, entry->first_step);
    for (const NamedView& port : entry->inputs)
      fmt::print("input  \"{}\" {}\n", port.name, to_string(port.view.type));
    for (const NamedView& port : entry->outputs)
      fmt::print("output \"{}\" {}\n", port.name, to_string(port.view.type));
    for (const StateUse& use : entry->state_uses)
      fmt::print("state  \"{}\" {}\n", package.states[use.state].name, to_string(use.before));
  }
  fmt::print("{}\n", package_text(package));
}

int inspect(const InspectFlags& flags) {
  const auto [whole, fp32_layers] = inspection_of(flags);
  const Package& package = whole.other_variants.empty() ? whole : likeliest_variant(whole, flags);
  if (flags.json) {
    Json json = inspection_json(package, flags.source);
    json["variants"] = package_json(whole)["variants"];
    if (!package.variant_name.empty()) json["variant"] = package.variant_name;
    if (flags.precision == "auto") json["fp32_layers"] = fp32_layers;
    print_json(json);
  } else if (flags.source) {
    print_sources(package);
  } else {
    print_kernels(package);
    if (!whole.other_variants.empty()) {
      fmt::print("\nThat is the variant \"{}\", and --variant shows another:\n", package.variant_name);
      print_variants(whole);
    }
  }
  return kSuccess;
}

}  // namespace

void add_inspect(Command& program) {
  const auto flags = std::make_shared<InspectFlags>();
  Command command = program.subcommand("inspect", "Show a model's kernels, and the reason for each choice");
  flags->add_model_flags(command);
  flags->add_variant_flag(command);
  command.flag("--source", flags->source, "Print the kernels' code");
  command.action([flags] { return inspect(*flags); });
}

}  // namespace tilewright::cli
