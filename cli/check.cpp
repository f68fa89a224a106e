// tilewright check
#include <algorithm>

#include "accuracy/reproducer.hpp"
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/survey.hpp"

namespace tilewright::cli {
namespace {

struct CheckFlags : Flags {
  std::vector<std::string> expected;
  std::string reproducer, report;
  int64_t seed = 0, steps = 0;
  bool in_process = false;
};

std::vector<CheckReport> reports_for(const CheckFlags& flags) {
  if (flags.remotes.size() > 1) throw InputError("expected one --remote; only `tune` can use several");
  if (has_signature(flags.model, kReproducerFormat)) {
    if (!flags.targets.empty() || !flags.inputs.empty() || !flags.expected.empty() || !flags.report.empty())
      throw InputError(
          "a reproducer holds its own target and inputs: leave out --target, --input, --expect and --report");
    return {check_reproducer(flags.model, {.compile = flags.compile_options(),
                                           .max_kernel_ms = flags.max_kernel_ms,
                                           .in_process = flags.in_process})};
  }
  const Model model = load_model(flags);
  const std::vector<Port> outputs = find_entry(model.graph, model.entry).returned_outputs();
  const std::string stem = std::filesystem::path(flags.model).stem().string();
  return check_each(model.graph, flags.targets.empty() ? std::vector<std::string>{"auto"} : flags.targets,
                    {.compile = flags.compile_options(model.inputs),
                     .inputs = model.inputs,
                     .seed = static_cast<uint64_t>(flags.seed),
                     .expected = read_arrays(flags.expected, outputs.size() == 1 ? outputs[0].name : ""),
                     .max_kernel_ms = flags.max_kernel_ms,
                     .reproducer = flags.reproducer.empty() ? stem + "-wrong-kernel.twr" : flags.reproducer,
                     .in_process = flags.in_process,
                     .entry = model.entry,
                     .steps = flags.steps});
}

int check(const CheckFlags& flags) {
  const std::vector<CheckReport> reports = reports_for(flags);
  const bool passed = std::all_of(reports.begin(), reports.end(), std::mem_fn(&CheckReport::passed));
  if (flags.json) {
    Json targets = Json::array();
    for (const CheckReport& report : reports) targets.push_back(report_json(report));
    print_json({{"passed", passed}, {"targets", targets}});
  } else {
    for (const CheckReport& report : reports) print_report(report);
  }
  write_report(flags.report, flags);
  return passed ? kSuccess : kCheckFailed;
}

}  // namespace

void add_check(Command& program) {
  const auto flags = std::make_shared<CheckFlags>();
  Command command =
      program.subcommand("check", "Compare each --target with the reference, or check a reproducer");
  flags->add_model_flags(command);
  command.option("--expect", "FILE", flags->expected, "Outputs from another runtime, to compare with as well")
      .integer("--seed", flags->seed, 0, INT64_MAX, "For the inputs, where there is no --input")
      .integer("--steps", flags->steps, 1, 1'000'000,
               "Follow a model with state over this many runs, as in generating text")
      .option("--reproducer", "FILE", flags->reproducer,
              "Where to save the first wrong kernel (MODEL-wrong-kernel.twr)")
      .flag("--in-process", flags->in_process, "Run the kernels in this process, as a debugger needs");
  add_report_flag(command, flags->report);
  command.action([flags] { return check(*flags); });
}

}  // namespace tilewright::cli
