// tilewright run
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/terminal.hpp"

namespace tilewright::cli {
namespace {

struct RunFlags : Flags {
  std::string output;
};

std::string first_values(const Tensor& tensor) {
  constexpr size_t kShown = 6;
  const std::vector<double> values = tensor.to_doubles();
  std::string text;
  for (size_t index = 0; index < std::min(values.size(), kShown); ++index)
    text += fmt::format("{:.6g} ", values[index]);
  return values.size() > kShown ? text + "..." : text;
}

int run(const RunFlags& flags) {
  if (!flags.output.empty()) flags.check_output(flags.output);
  LoadedModel model = load_for_running(flags, InputsAre::Required);
  const TensorMap outputs = model.runner.run(model.inputs);
  if (!flags.output.empty()) write_npz(flags.output, outputs);
  if (flags.json) {
    Json list = Json::array();
    for (const NamedView& port : entries_of(model.package)[model.entry]->outputs) {
      list.push_back(outputs.at(port.name).type());
      list.back()["name"] = port.name;
    }
    Json json = choice_json(model.runner.choice());
    json.update({{"target", model.package.target}, {"outputs", list}});
    print_json(json);
  } else if (flags.output.empty()) {
    std::vector<std::vector<std::string>> rows = {{"output", "type", "values"}};
    for (const auto& [name, tensor] : outputs)
      rows.push_back({name, to_string(tensor.type()), first_values(tensor)});
    print_table(rows);
  }
  return kSuccess;
}

}  // namespace

void add_run(Command& program) {
  const auto flags = std::make_shared<RunFlags>();
  Command command = program.subcommand("run", "Run a model or a compiled package");
  flags->add_model_flags(command);
  flags->add_variant_flag(command);
  command.option("-o,--output", "FILE", flags->output,
                 "The .npz file for the outputs (default: show their start)");
  command.action([flags] { return run(*flags); });
}

}  // namespace tilewright::cli
