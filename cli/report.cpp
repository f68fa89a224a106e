// tilewright report
#include <algorithm>
#include <random>
#include <set>

#include "accuracy/inputs.hpp"
#include "api/compiler.hpp"
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/terminal.hpp"
#include "core/files.hpp"

namespace tilewright::cli {
namespace {

using build::Window;

constexpr int kReportVersion = 1;

struct ReportFlags : Flags {
  std::vector<std::string> models, only;
  std::string output = "tilewright-report.json";
};

struct Case {
  std::string name;
  Graph graph;
};

/// `layer` gets the input, and a function that makes seeded weights of any shape.
template <typename Layer>
Case make_case(const std::string& name, const Shape& input, Layer layer) {
  GraphBuilder builder;
  std::mt19937 random(1);
  const auto weights = [&](const Shape& shape) {
    Tensor tensor({DType::Float32, shape});
    for (float& value : tensor.values<float>()) value = static_cast<float>(random() % 2001) * 1e-4F - 0.1F;
    return builder.constant(tensor);
  };
  builder.set_layer({name, "Layer"});
  builder.output("y", layer(builder.input("x", {DType::Float32, input}), weights));
  return {name, builder.finish()};
}

Case convolution(const std::string& name, const Shape& input, const Shape& filter, Window window = {}) {
  window.padding = build::Padding::SameUpper;
  return make_case(name, input, [&](Term x, auto weights) {
    return relu(conv(x, weights(filter), weights({filter[0]}), window));
  });
}

/// A layer of each kind that the schedule libraries treat in their own way, at sizes from common networks.
std::vector<Case> standard_cases() {
  const Window halving{.strides = {2, 2}, .pads = {1, 1, 1, 1}};
  return {
      convolution("conv7x7", {1, 3, 224, 224}, {64, 3, 7, 7}, {.strides = {2, 2}}),
      convolution("conv1x1", {1, 64, 56, 56}, {256, 64, 1, 1}),
      convolution("conv1x1-deep", {1, 1024, 7, 7}, {512, 1024, 1, 1}),
      convolution("conv3x3", {1, 128, 32, 32}, {128, 128, 3, 3}),
      convolution("conv3x3-odd", {2, 13, 17, 23}, {7, 13, 3, 3}),
      convolution("depthwise", {1, 144, 56, 56}, {144, 1, 3, 3}, {.groups = 144}),
      make_case(
          "deconv", {1, 64, 28, 28},
          [&](Term x, auto weights) { return conv_transpose(x, weights({64, 32, 4, 4}), {}, halving); }),
      make_case("dense", {1, 2048}, [](Term x, auto weights) { return matmul(x, weights({2048, 1000})); }),
      make_case("matmul", {256, 512}, [](Term x, auto weights) { return matmul(x, weights({512, 512})); }),
      make_case("maxpool", {1, 64, 112, 112}, [&](Term x, auto) { return max_pool(x, {3, 3}, halving); }),
      make_case("softmax", {128, 1000}, [](Term x, auto) { return softmax(x); }),
  };
}

std::vector<Case> chosen_cases(const ReportFlags& flags) {
  std::vector<Case> cases = standard_cases();
  std::string names;
  for (const Case& standard : cases) names += (names.empty() ? "" : ", ") + standard.name;
  for (const std::string& name : flags.only) {
    if (std::ranges::find(cases, name, &Case::name) == cases.end())
      throw InputError("--only: unknown case \"{}\"; expected one of: {}", name, names);
  }
  if (!flags.only.empty())
    std::erase_if(cases,
                  [&](const Case& standard) { return std::ranges::count(flags.only, standard.name) == 0; });
  for (const std::string& model : flags.models)
    cases.push_back({std::filesystem::path(model).filename().string(), load(model)});
  return cases;
}

/// Checks and times one case in a worker, so that a driver that crashes or hangs costs one row.
Json try_case(Checker& checker, const Graph& graph, Compiler& compiler) {
  try {
    CheckReport report;
    const Package package = compiler.generate_for(graph, [&](const Package& candidate) {
      report = checker.check(candidate, compiler.precision(), compiler.runner(), compiler.session_options());
    });
    Json row = report_json(report);
    row["flops"] = package_json(package)["flops"];
    row["schedules"] = Json::array();
    for (const Step& step : package.steps) row["schedules"].push_back(step.target + " " + step.schedule);
    if (report.passed())
      row["median_ms"] = compiler.runner().bench(checker.inputs(), {.seconds = 0.3}).resident_milliseconds;
    return row;
  } catch (const ConnectionError&) {
    throw;
  } catch (const DeviceError& error) {
    compiler.runner().channel().reset();
    return {{"passed", false}, {"problems", {error.what()}}};
  }
}

std::vector<std::string> row_text(const Json& row) {
  const double milliseconds = row.value("median_ms", 0.0);
  const bool is_timed = milliseconds > 0;
  return {row["case"],
          row["target"],
          row["precision"],
          is_timed ? fmt::format("{:.3f}", milliseconds) : "",
          is_timed ? fmt::format("{:.1f}", row["flops"].get<double>() / milliseconds / 1e6) : "",
          row["passed"].get<bool>() ? "passed" : "FAILED: " + row["problems"][0].get<std::string>()};
}

int report(const ReportFlags& flags) {
  const std::vector<Case> cases = chosen_cases(flags);
  CompileOptions options = flags.compile_options();
  options.reporter = {};
  flags.check_output(flags.output);
  const DeviceProfile device = Compiler("opencl", options, Purpose::Run).targets().front().device;
  // Generic OpenCL beside the device's own library shows what that library gains.
  const std::set<std::string_view> libraries = {to_string(library_for(device)), "opencl"};
  std::vector<Compiler> compilers;
  for (const std::string_view library : libraries) {
    for (const PrecisionChoice precision : {PrecisionChoice::Fp32, PrecisionChoice::Fp16}) {
      options.precision = precision;
      Compiler& compiler = compilers.emplace_back(library, options, Purpose::Run);
      if (!options.remote) compiler.runner() = Runner(open_worker(), flags.timeout_seconds);
    }
  }

  Json rows = Json::array();
  std::vector<std::vector<std::string>> table = {{"case", "target", "precision", "ms", "GFLOP/s", "check"}};
  bool passed = true;
  const Reporter reporter = terminal_reporter();
  const int64_t total = std::ssize(cases) * std::ssize(compilers);
  for (const Case& tried : cases) {
    Checker checker(tried.graph, seeded_inputs(tried.graph));
    for (Compiler& compiler : compilers) {
      reporter.progress(tried.name, std::ssize(rows), total);
      Json row = try_case(checker, tried.graph, compiler);
      row.update({{"case", tried.name},
                  {"target", to_string(compiler.targets().front().library)},
                  {"precision", compiler.precision() == Precision::Fp16 ? "fp16" : "fp32"}});
      passed = passed && row["passed"].get<bool>();
      table.push_back(row_text(row));
      rows.push_back(std::move(row));
    }
  }
  reporter.progress("", total, total);

  const Json json = {{"report_version", kReportVersion},
                     {"tilewright", TILEWRIGHT_VERSION},
                     {"passed", passed},
                     {"devices", Json::array({device})},
                     {"results", rows}};
  write_file(flags.output, to_text(json, 1) + '\n');
  if (flags.json) {
    print_json(json);
  } else {
    print_table(table);
    fmt::print("\n{}{}: the report is in {}\n", device.device_name,
               device.simulated ? " (simulated, so the times are another device's)" : "", flags.output);
  }
  return passed ? kSuccess : kCheckFailed;
}

}  // namespace

void add_report(Command& program) {
  const auto flags = std::make_shared<ReportFlags>();
  Command command =
      program.subcommand("report", "Check and time an OpenCL device, and save a report to send in");
  command.option("MODEL", "FILE", flags->models, "Models to add to the standard layers")
      .option("--only", "CASE", flags->only, "Of the standard layers, just this one")
      .option("-o,--output", "FILE", flags->output, "The report (tilewright-report.json)");
  flags->add_machine_flags(command);
  command.action([flags] { return report(*flags); });
}

}  // namespace tilewright::cli
