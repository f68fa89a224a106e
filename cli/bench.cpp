// tilewright bench
#include <numeric>

#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/survey.hpp"
#include "cli/terminal.hpp"
#include "core/timing.hpp"

namespace tilewright::cli {
namespace {

struct BenchFlags : Flags {
  int64_t runs = 0, warmup = BenchPlan().warmup_runs;
  double seconds = BenchPlan().seconds;
  bool profile = false;
  std::string report, trace;
};

/// A step knows its arithmetic only where its sizes are fixed.
double gigaflops(const Step& step, double milliseconds) {
  return milliseconds > 0 && step.samples.empty() ? static_cast<double>(step.flops) / milliseconds / 1e6 : 0;
}

Json bench_json(const Package& package, const BenchResult& result) {
  Json json = package_json(package);
  json.update({{"median_ms", median(result.milliseconds)},
               {"min_ms", quantile(result.milliseconds, 0)},
               {"p90_ms", quantile(result.milliseconds, 0.9)},
               {"resident_median_ms", result.resident_milliseconds},
               {"runs", result.milliseconds.size()},
               {"threads", result.threads}});
  for (size_t index = 0; index < result.step_milliseconds.size(); ++index) {
    const Step& step = package.steps[index];
    const double milliseconds = result.step_milliseconds[index];
    Json row = kernel_json(step, index);
    row.update({{"median_ms", milliseconds}, {"gflops", gigaflops(step, milliseconds)}});
    if (step.kind == StepKind::Transfer || step.computes())
      json[step.computes() ? "kernels" : "transfers"].push_back(row);
  }
  return json;
}

void print_profile(const Package& package, const std::vector<double>& milliseconds) {
  const double total = std::accumulate(milliseconds.begin(), milliseconds.end(), 0.0);
  std::vector<std::vector<std::string>> rows = {
      {"#", "us", "share", "GFLOP/s", "ops", "shapes", "schedule", "config"}};
  for (size_t index = 0; index < milliseconds.size(); ++index) {
    const Step& step = package.steps[index];
    if (milliseconds[index] == 0 && (!step.samples.empty() || !package.other_entries.empty())) continue;
    rows.push_back({std::to_string(index), fmt::format("{:.1f}", milliseconds[index] * 1000),
                    fmt::format("{:.1f}%", total > 0 ? 100 * milliseconds[index] / total : 0),
                    step.samples.empty() ? fmt::format("{:.1f}", gigaflops(step, milliseconds[index])) : "",
                    ops_text(step), shapes_text(step),
                    step.kind == StepKind::Reference ? step.target : step.schedule,
                    config_text(step.config)});
  }
  print_table(rows);
  fmt::print("\nthe kernels add up to {:.3f} ms\n", total);
}

int bench(const BenchFlags& flags) {
  LoadedModel model = load_for_running(flags, InputsAre::Optional);
  const BenchResult result =
      model.runner.bench(model.inputs, {static_cast<int>(flags.warmup), static_cast<int>(flags.runs),
                                        flags.seconds, flags.profile || !flags.trace.empty()});
  if (!flags.trace.empty()) write_trace(flags.trace, model.package, result.step_milliseconds);
  if (flags.json) {
    Json json = bench_json(model.package, result);
    json.update(choice_json(model.runner.choice()));
    for (const auto& [name, input] : model.inputs) json["timed_shapes"][name] = input.shape();
    print_json(json);
    return kSuccess;
  }
  if (flags.profile) print_profile(model.package, result.step_milliseconds);
  for (const NamedView& port : entries_of(model.package)[model.entry]->inputs) {
    if (!port.view.type.live.empty())
      fmt::print("timed with \"{}\" {}\n", port.name, to_string(model.inputs.at(port.name).shape()));
  }
  fmt::print("{}\nmedian {:.3f} ms (fastest {:.3f}, 90th percentile {:.3f}) over {} runs",
             package_text(model.package), median(result.milliseconds), quantile(result.milliseconds, 0),
             quantile(result.milliseconds, 0.9), result.milliseconds.size());
  if (model.package.device) {
    fmt::print("; {:.3f} ms without copying the inputs and outputs\n", result.resident_milliseconds);
  } else {
    fmt::print(" on {} threads\n", result.threads);
  }
  return kSuccess;
}

}  // namespace

void add_bench(Command& program) {
  const auto flags = std::make_shared<BenchFlags>();
  Command command = program.subcommand("bench", "Time warm runs of a model or a compiled package");
  flags->add_model_flags(command);
  flags->add_variant_flag(command);
  command.flag("--profile", flags->profile, "Also time each kernel")
      .positive("--seconds", "S", flags->seconds, "How long to time for (2)")
      .integer("--runs", flags->runs, 1, 10'000'000, "Time this many runs instead")
      .integer("--warmup", flags->warmup, 0, 10'000'000, "Runs before the timing starts (3)");
  command.option("--trace", "FILE.json", flags->trace,
                 "Write the kernels' times as a trace that Perfetto opens");
  add_report_flag(command, flags->report);
  command.action([flags] {
    const int status = bench(*flags);
    write_report(flags->report, *flags);
    return status;
  });
}

}  // namespace tilewright::cli
