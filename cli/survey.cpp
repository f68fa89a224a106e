#include "cli/survey.hpp"

#include "accuracy/inputs.hpp"
#include "api/compiler.hpp"
#include "api/peak.hpp"
#include "api/quantize.hpp"
#include "cli/describe.hpp"
#include "cli/report_page.hpp"
#include "core/files.hpp"

namespace tilewright::cli {
namespace {

/// The runner must have the package loaded.
void profile(TargetSurvey& survey, Runner& runner, const TensorMap& inputs, const SessionOptions& options,
             bool is_remote) {
  survey.bench = runner.bench(inputs, {.seconds = 1, .profile = true});
  const Package& package = survey.package;
  survey.processor = runner.describe().processor;
  if (!package.native_library.empty() && !is_remote)
    survey.processor_peak = measure_processor_peak(survey.bench.threads);
  if (package.device) survey.opencl_peak = measure_opencl_peak(*package.device, runner, options);
}

TargetSurvey survey_package(const Flags& flags) {
  LoadedModel model = load_for_running(flags, InputsAre::Optional);
  TargetSurvey survey{std::move(model.package)};
  profile(survey, model.runner, model.inputs, {.device = flags.device}, flags.agent().has_value());
  return survey;
}

std::vector<TargetSurvey> survey_model(const Flags& flags) {
  Model model = load_model(flags);
  CompileOptions compile_options = flags.compile_options(model.inputs);
  // The command has given these notes already.
  compile_options.reporter.on_note = nullptr;
  model.graph = quantize_for(model.graph, compile_options).graph;
  Checker checker(model.graph,
                  model.inputs.empty() ? seeded_inputs(find_entry(model.graph, model.entry)) : model.inputs,
                  {}, model.entry);
  std::vector<TargetSurvey> surveys;
  for (const std::string& target : flags.targets.empty() ? std::vector{flags.target()} : flags.targets) {
    Compiler compiler(target, compile_options, Purpose::Check);
    SessionOptions options = compiler.session_options();
    options.max_kernel_ms = flags.max_kernel_ms;
    TargetSurvey& survey = surveys.emplace_back();
    survey.package = compiler.generate_for(model.graph, [&](const Package& package) {
      survey.check = checker.check(package, compiler.precision(), compiler.runner(), options);
    });
    compiler.runner().load(survey.package, options);
    compiler.runner().use_entry(model.entry);
    profile(survey, compiler.runner(), checker.inputs(), options, flags.agent().has_value());
  }
  return surveys;
}

}  // namespace

void add_report_flag(Command& command, std::string& path) {
  command.option("--report", "FILE.html", path,
                 "Afterwards, write a page of each kernel's time, error and code");
}

void write_report(const std::string& path, const Flags& flags, const TuneResult* tuning) {
  if (path.empty()) return;
  // The command's own result is out before anything here can fail.
  std::fflush(stdout);
  const bool is_compiled = has_signature(flags.model, kPackageFormat);
  const std::vector<TargetSurvey> surveys =
      is_compiled ? std::vector{survey_package(flags)} : survey_model(flags);
  write_file(path, report_page(std::filesystem::path(flags.model).filename().string(), surveys, tuning));
}

void write_trace(const std::string& path, const Package& package,
                 const std::vector<double>& step_milliseconds) {
  Json events = Json::array();
  double microseconds = 0;
  for (size_t index = 0; index < step_milliseconds.size(); ++index) {
    const Step& step = package.steps[index];

    const double duration = 1e3 * step_milliseconds[index];
    events.push_back({{"name", ops_text(step)},
                      {"cat", step.target},
                      {"ph", "X"},
                      {"ts", microseconds},
                      {"dur", duration},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", kernel_json(step, index)}});
    // Viewers round to nanoseconds, and drop a slice that then overlaps its neighbour.
    microseconds += duration + 2e-3;
  }
  write_file(path, to_text(Json{{"traceEvents", events}}));
}

}  // namespace tilewright::cli
