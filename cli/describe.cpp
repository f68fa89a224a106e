#include "cli/describe.hpp"

#include <algorithm>

#include "api/quantize.hpp"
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
  for (const View& view : views) shapes.push_back(to_string(view.type.sizes()));
  return join_some(shapes, ", ");
}

/// An extent that has a range is a text, such as "1..512".
Json type_json(const TensorType& type) {
  Json json = TensorType{type.dtype, type.shape};
  for (size_t axis = 0; axis < type.live.size(); ++axis) {
    if (type.live[axis].is_live()) json["shape"][axis] = to_string(type.live[axis]);
  }
  return json;
}

Json views_json(const std::vector<View>& views) {
  Json list = Json::array();
  for (const View& view : views) {
    list.push_back(type_json(view.type));
    list.back().update({{"storage", view.layout.storage}, {"image", view.layout.image_width > 0}});
  }
  return list;
}

Json ports_json(const std::vector<NamedView>& ports) {
  Json list = Json::array();
  for (const NamedView& port : ports) {
    list.push_back(type_json(port.view.type));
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
    if (step.variant > 0) continue;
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

Json quantization_json(const std::optional<QuantizationReport>& report) {
  if (!report) return {};
  return {{"mode", report->mode},
          {"error", report->error ? Json(*report->error) : Json()},
          {"tolerance", report->tolerance},
          {"bytes_before", report->bytes_before},
          {"bytes_after", report->bytes_after},
          {"quantized_layers", report->quantized_layers},
          {"kept_layers", report->kept_layers}};
}

}  // namespace

void print_json(const Json& json) { fmt::print("{}\n", to_text(json, 2)); }

std::string ops_text(const Step& step) {
  if (step.kind == StepKind::Transfer) return "(host-device copy)";
  if (step.kind == StepKind::Loop)
    return fmt::format("(the next {} steps, {} times)", step.repeat.steps, to_string(step.repeat.trips));
  if (step.kind == StepKind::Check) return "(check of indices)";
  return (step.variant > 0 ? "or " : "") + join_some(ops_of(step), "+");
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
          {"variant", step.variant},
          {"reason", step.reason},
          {"flops", step.flops},
          {"launches", step.launches.size()},
          {"inputs", views_json(step.inputs)},
          {"outputs", views_json(step.outputs)}};
}

Json package_json(const Package& package) {
  const Totals totals = totals_of(package);
  Json entries = Json::array(), states = Json::array();
  for (const Entry* entry : entries_of(package))
    entries.push_back({{"name", entry->origin.entry},
                       {"inputs", ports_json(entry->inputs)},
                       {"outputs", ports_json(entry->outputs)}});
  for (const StateBuffer& state : package.states)
    states.push_back(
        {{"name", state.name}, {"dtype", state.view.type.dtype}, {"largest_shape", state.view.type.shape}});
  Json variants = Json::array();
  for (const Package* variant : variants_of(package)) {
    if (variant->variant_name.empty()) continue;
    variants.push_back({{"name", variant->variant_name},
                        {"target", variant->target},
                        {"device", variant->device ? Json(variant->device->device_name) : Json()},
                        {"reference_steps", totals_of(*variant).on_reference}});
  }
  return {{"entries", entries},
          {"variants", variants},
          {"self_test", package.self_test.has_value()},
          {"states", states},
          {"target", package.target},
          {"opt_level", package.opt_level},
          {"device", package.device ? Json(package.device->device_name) : Json()},
          {"simulated", package.device && package.device->simulated},
          {"inputs", ports_json(package.inputs)},
          {"outputs", ports_json(package.outputs)},
          {"entry", package.origin.entry.empty() ? Json() : Json(package.origin.entry)},
          {"notes", package.origin.notes},
          {"launches", totals.launches},
          {"max_kernel_ms", package.max_kernel_ms},
          {"programs", package.programs.size()},
          {"flops", totals.flops},
          {"weight_bytes", totals.weight_bytes},
          {"activation_bytes", totals.activation_bytes},
          {"quantization", quantization_json(package.quantization)}};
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

void print_variants(const Package& package) {
  for (const Package* variant : variants_of(package))
    fmt::print("  variant \"{}\": {}\n", variant->variant_name, package_text(*variant));
  if (package.self_test) fmt::print("  each has a self-test\n");
}

Json choice_json(const VariantChoice& choice) {
  if (choice.name.empty()) return Json::object();
  Json others = Json::array();
  for (const auto& [name, reason] : choice.passed_over)
    others.push_back({{"variant", name}, {"reason", reason}});
  return {{"variant", choice.name}, {"variant_reason", choice.reason}, {"passed_over", others}};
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
          {"quantization", quantization_json(report.quantization)},
          {"kernels_checked", report.kernels.size()},
          {"worst_kernel_error", worst_kernel_error(report)},
          {"reference_steps", report.reference_steps},
          {"wrong_kernel", wrong},
          {"runs", report.runs},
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
  if (report.quantization) fmt::print("  {}\n", to_string(*report.quantization));
  fmt::print("  {} kernels checked one by one, worst error {:.2g}", report.kernels.size(),
             worst_kernel_error(report));
  if (report.reference_steps > 0) fmt::print("; {} steps run on the reference", report.reference_steps);
  fmt::print("\n");
  for (const std::string& run : report.runs) fmt::print("  tried: {}\n", run);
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
