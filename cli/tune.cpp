// tilewright tune
#include "api/tune.hpp"

#include <unistd.h>

#include <csignal>

#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/survey.hpp"
#include "cli/terminal.hpp"
#include "core/timing.hpp"

namespace tilewright::cli {
namespace {

struct TuneFlags : Flags {
  std::string budget = "5m", search = "guided", report;
  int64_t trials = 0, seed = 0, workers = 0;
  double trial_timeout = TuneOptions().trial_timeout_seconds;
};

/// Every finished trial is in the database already, and the workers end with this process.
void leave_on_interrupt(int signal) {
  constexpr std::string_view kMessage =
      "\ninterrupted: the finished trials are recorded, and the next run resumes\n";
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(128 + signal);
}

Json tuned_kernel_json(const TunedKernel& kernel) {
  Json curve = Json::array();
  for (const Improvement& point : kernel.curve) {
    curve.push_back({{"trial", point.trial}, {"seconds", point.seconds}, {"ms", point.milliseconds}});
  }
  return {{"description", kernel.description},
          {"uses", kernel.uses},
          {"before_ms", kernel.before_ms},
          {"after_ms", kernel.after_ms},
          {"share", kernel.share},
          {"trials", kernel.trials},
          {"rejected", kernel.rejected},
          {"schedule", kernel.choice.schedule},
          {"config", kernel.choice.config},
          {"curve", curve}};
}

Json tuning_json(const TuneResult& result) {
  Json json = {{"verdict", to_string(result.verdict)},
               {"problem", result.problem},
               {"trials", result.trials},
               {"rejected", result.rejected},
               {"before_ms", result.before_ms},
               {"after_ms", result.after_ms},
               {"tuned_ms", result.tuned_ms},
               {"setup_s", result.setup_seconds},
               {"search_s", result.search_seconds},
               {"finish_s", result.finish_seconds},
               {"kernels", Json::array()},
               {"devices", Json::array()}};
  for (const TunedKernel& kernel : result.kernels) json["kernels"].push_back(tuned_kernel_json(kernel));
  for (const DeviceShare& device : result.devices) {
    json["devices"].push_back({{"name", device.name}, {"trials", device.trials}});
  }
  return json;
}

std::string verdict_text(const TuneResult& result) {
  switch (result.verdict) {
    case TuneVerdict::Improved:
      if (result.before_ms == 0)
        return fmt::format("the model now passes its check, in {:.3f} ms", result.after_ms);
      return fmt::format("the model went from {:.3f} ms to {:.3f} ms ({:.2f}x), and passes its check",
                         result.before_ms, result.after_ms, result.before_ms / result.after_ms);
    case TuneVerdict::Unchanged:
      return fmt::format("no candidate beat the earlier choices; the model takes {:.3f} ms", result.after_ms);
    case TuneVerdict::Slower:
      return fmt::format(
          "the tuned model is slower as a whole ({:.3f} ms against {:.3f} ms), so the earlier choices stay",
          result.tuned_ms, result.before_ms);
    case TuneVerdict::Wrong: break;
  }
  return fmt::format("the model fails its check, so the earlier choices stay: {}", result.problem);
}

void print_tuning(const TuneResult& result) {
  std::vector<std::vector<std::string>> rows = {
      {"kernel", "uses", "before us", "after us", "share", "trials", "rejected", "schedule"}};
  for (const TunedKernel& kernel : result.kernels) {
    rows.push_back({kernel.description, std::to_string(kernel.uses),
                    fmt::format("{:.1f}", 1e3 * kernel.before_ms),
                    fmt::format("{:.1f}", 1e3 * kernel.after_ms), fmt::format("{:.1f}%", 100 * kernel.share),
                    std::to_string(kernel.trials), std::to_string(kernel.rejected), kernel.choice.schedule});
  }
  print_table(rows);
  fmt::print("\n{} trials, {} rejected, in {:.0f} s\n", result.trials, result.rejected,
             result.setup_seconds + result.search_seconds + result.finish_seconds);
  if (result.devices.size() > 1) {
    for (const DeviceShare& device : result.devices) fmt::print("  {} on {}\n", device.trials, device.name);
  }
  fmt::print("{}\n", verdict_text(result));
}

int tune(const TuneFlags& flags) {
  const Stopwatch clock;
  const double budget = parse_duration(flags.budget);
  const Model model = load_model(flags);
  std::signal(SIGINT, leave_on_interrupt);
  const TuneResult result =
      tilewright::tune(model.graph, flags.target(),
                       {.budget_seconds = std::max(budget - clock.milliseconds() / 1e3, 1e-3),
                        .compile = flags.compile_options(model.inputs),
                        .max_trials = flags.trials,
                        .strategy = flags.search == "random" ? Strategy::Random : Strategy::Guided,
                        .seed = static_cast<uint64_t>(flags.seed),
                        .workers = static_cast<int>(flags.workers),
                        .trial_timeout_seconds = flags.trial_timeout,
                        .remotes = flags.agents(),
                        .inputs = model.inputs,
                        .max_kernel_ms = flags.max_kernel_ms});
  if (flags.json) {
    print_json(tuning_json(result));
    if (result.verdict == TuneVerdict::Slower || result.verdict == TuneVerdict::Wrong)
      print_message(verdict_text(result));
  } else {
    print_tuning(result);
  }
  write_report(flags.report, flags, &result);
  return result.verdict == TuneVerdict::Wrong ? kCheckFailed : kSuccess;
}

}  // namespace

void add_tune(Command& program) {
  const auto flags = std::make_shared<TuneFlags>();
  Command command =
      program.subcommand("tune", "Search for faster kernels, and record them for later compilations");
  flags->add_model_flags(command);
  command.option("--budget", "TIME", flags->budget, "How long to take in all, such as 90s or 1h (5m)")
      .integer("--trials", flags->trials, 1, 1'000'000'000, "Stop searching after this many trials")
      .choice("--search", flags->search, {"guided", "random"}, "random is a baseline to compare with")
      .integer("--seed", flags->seed, 0, INT64_MAX, "Fixes the random choices (0)")
      .integer("--workers", flags->workers, 1, 256,
               "Candidates in the making at once (default: one per core)")
      .positive("--trial-timeout", "SECONDS", flags->trial_timeout,
                "When a candidate counts as hanging (10)");
  add_report_flag(command, flags->report);
  command.action([flags] { return tune(*flags); });
}

}  // namespace tilewright::cli
