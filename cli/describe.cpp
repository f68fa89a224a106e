#include "cli/describe.hpp"

#include <algorithm>

#include "cli/terminal.hpp"
#include "runtime/descriptions.hpp"

namespace tilewright::cli {
namespace {

constexpr size_t kShownInTables = 5;

std::vector<std::string> ops_of(const Step& step) {
  std::vector<std::string> ops;
  ops.reserve(step.layers.size());
  for (const Layer& layer : step.layers) ops.push_back(layer.type);
  if (!ops.empty()) return ops;
  for (const Node& node : step.graph.nodes()) ops.push_back(op_name(node.op));
  if (ops.empty()) ops.emplace_back("Copy");
  return ops;
}

std::string join_some(const std::vector<std::string>& parts, const char* separator) {
  std::string text;
  for (size_t index = 0; index < std::min(parts.size(), kShownInTables); ++index)
    text += (index > 0 ? separator : "") + parts[index];
  return parts.size() > kShownInTables ? text + separator + "..." : text;
}

std::string shapes_of(const std::vector<View>& views) {
  std::vector<std::string> shapes;
  shapes.reserve(views.size());
  for (const View& view : views) shapes.push_back(to_string(view.type.shape));
  return join_some(shapes, ", ");
}

Json views_json(const std::vector<View>& views) {
  Json list = Json::array();
  for (const View& view : views) {
    list.push_back(view.type);
    list.back().update({{"storage", view.layout.storage}, {"image", view.layout.image_width > 0}});
  }
  return list;
}

Json ports_json(const std::vector<NamedView>& ports) {
  Json list = Json::array();
  for (const NamedView& port : ports) {
    list.push_back(port.view.type);
    list.back()["name"] = port.name;
  }
  return list;
}

struct Totals {
  int64_t kernels = 0, on_reference = 0, launches = 0, flops = 0, weight_bytes = 0, activation_bytes = 0;
};

Totals totals_of(const Package& package) {
  Totals totals;
  for (const Step& step : package.steps) {
    totals.kernels += step.kind == StepKind::Kernel ? 1 : 0;
    totals.on_reference += step.kind == StepKind::Reference ? 1 : 0;
    totals.launches += std::ssize(step.launches);
    totals.flops += step.flops;
  }
  std::map<std::pair<Memory, int>, int64_t> pools;
  for (const Buffer& buffer : package.buffers) {
    if (buffer.constant) {
      totals.weight_bytes += buffer.bytes();
    } else if (buffer.memory != Memory::Dynamic) {
      int64_t& size = pools[{buffer.memory, buffer.pool}];
      size = std::max(size, buffer.pool_offset + buffer.bytes());
    }
  }
  for (const auto& [pool, bytes] : pools) totals.activation_bytes += bytes;
  return totals;
}

double worst_kernel_error(const CheckReport& report) {
  double worst = 0;
  for (const KernelReport& kernel : report.kernels) worst = std::max(worst, kernel.comparison.error);
  return worst;
}

}  // namespace

void print_json(const Json& json) { fmt::print("{}\n", to_text(json, 2)); }

std::string ops_text(const Step& step) {
  if (step.kind == StepKind::Transfer) return "(host-device copy)";
  return join_some(ops_of(step), "+");
}

std::string shapes_text(const Step& step) {
  return shapes_of(step.inputs) + " -> " + shapes_of(step.outputs);
}

std::string config_text(const Config& config) {
  std::string text;
  for (const auto& [knob, value] : config)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", knob, value);
  return text;
}

Json kernel_json(const Step& step, size_t index) {
  Json layers = Json::array();
  for (const Layer& layer : step.layers) layers.push_back({{"name", layer.name}, {"type", layer.type}});
  return {{"index", index},
          {"ops", ops_of(step)},
          {"layers", layers},
          {"target", step.target},
          {"schedule", step.schedule},
          {"config", step.config},
          {"tuned", step.tuned},
          {"reason", step.reason},
          {"flops", step.flops},
          {"launches", step.launches.size()},
          {"inputs", views_json(step.inputs)},
          {"outputs", views_json(step.outputs)}};
}

Json package_json(const Package& package) {
  const Totals totals = totals_of(package);
  return {{"target", package.target},
          {"opt_level", package.opt_level},
          {"device", package.device ? Json(package.device->device_name) : Json()},
          {"simulated", package.device && package.device->simulated},
          {"inputs", ports_json(package.inputs)},
          {"outputs", ports_json(package.outputs)},
          {"launches", totals.launches},
          {"max_kernel_ms", package.max_kernel_ms},
          {"programs", package.programs.size()},
          {"flops", totals.flops},
          {"weight_bytes", totals.weight_bytes},
          {"activation_bytes", totals.activation_bytes}};
}

std::string package_text(const Package& package) {
  const Totals totals = totals_of(package);
  std::string device;
  if (package.device)
    device =
        fmt::format(" on {}{}", package.device->simulated ? "a simulated " : "", package.device->device_name);
  return fmt::format(
      "{} -O{}{}: {} kernels{}, {:.3g} GFLOP, {} of weights, {} of activations", package.target,
      package.opt_level, device, totals.kernels,
      totals.on_reference > 0 ? fmt::format(" and {} steps on the reference", totals.on_reference) : "",
      static_cast<double>(totals.flops) / 1e9, format_bytes(totals.weight_bytes),
      format_bytes(totals.activation_bytes));
}

Json report_json(const CheckReport& report) {
  Json outputs = Json::array();
  for (const OutputReport& output : report.outputs) {
    outputs.push_back({{"name", output.name},
                       {"error", output.against_reference.error},
                       {"tolerance", output.tolerance.relative},
                       {"absolute_tolerance", output.tolerance.absolute},
                       {"passed", output.against_reference.passed() &&
                                      (!output.against_expected || output.against_expected->passed())}});
    if (output.against_expected) outputs.back()["error_against_expected"] = output.against_expected->error;
  }
  Json wrong;
  if (const auto& kernel = report.wrong_kernel) {
    wrong = kernel_json(kernel->step, kernel->index);
    wrong.update({{"problem", kernel->problem},
                  {"reproducer", kernel->reproducer.empty() ? Json() : Json(kernel->reproducer.string())}});
  }
  return {{"target", report.target},
          {"passed", report.passed()},
          {"outputs", outputs},
          {"kernels_checked", report.kernels.size()},
          {"worst_kernel_error", worst_kernel_error(report)},
          {"reference_steps", report.reference_steps},
          {"wrong_kernel", wrong},
          {"problems", report.problems},
          {"notes", report.notes}};
}

void print_report(const CheckReport& report) {
  fmt::print("{}: {}\n", report.target, report.passed() ? "passed" : "FAILED");
  for (const OutputReport& output : report.outputs) {
    fmt::print("  output \"{}\": error {:.2g}", output.name, output.against_reference.error);
    if (output.against_expected)
      fmt::print(", {:.2g} against the expected values", output.against_expected->error);
    fmt::print("\n");
  }
  fmt::print("  {} kernels checked one by one, worst error {:.2g}", report.kernels.size(),
             worst_kernel_error(report));
  if (report.reference_steps > 0) fmt::print("; {} steps run on the reference", report.reference_steps);
  fmt::print("\n");
  for (const std::string& problem : report.problems) fmt::print("  {}\n", problem);
  for (const std::string& note : report.notes) fmt::print("  note: {}\n", note);
  const auto& kernel = report.wrong_kernel;
  if (!kernel) return;
  fmt::print(
      "  first wrong kernel: {}\n    layers: {}\n    shapes: {}\n    schedule: {} {}\n    config: {}\n",
      kernel->index, describe_layers(kernel->step.layers), shapes_text(kernel->step), kernel->step.target,
      kernel->step.schedule, config_text(kernel->step.config));
  if (!kernel->reproducer.empty())
    fmt::print("    reproducer: tilewright check {}\n", kernel->reproducer.string());
}

}  // namespace tilewright::cli
