#include "accuracy/reproducer.hpp"

#include "ops/graph_json.hpp"
#include "relay_lite/pipeline.hpp"
#include "runtime/json.hpp"

namespace tilewright {
namespace {

// The archive's tensors are the graph's constants, and then one for each of its inputs.
Reproducer read_reproducer(const Json& json, std::span<const Tensor> tensors) {
  Reproducer reproducer{.workload = {graph_from_json(json.at("graph").get<std::string>(), tensors),
                                     json.at("input_layouts"), json.at("output_layout")},
                        .choice = {json.at("schedule"), json.at("config")},
                        .target = json.at("target"),
                        .opt_level = json.at("opt_level"),
                        .precision = json.at("precision") == "fp16" ? Precision::Fp16 : Precision::Fp32,
                        .threads = json.at("threads")};
  if (json.contains("device")) reproducer.device = json["device"].get<DeviceProfile>();
  reproducer.workload.shares_weights = json.value("shares_weights", false);
  reproducer.workload.is_in_place = json.value("in_place", false);
  reproducer.workload.other_outputs = json.value("other_output_layouts", std::vector<Layout>());
  reproducer.workload.samples = json.value("sizes", std::vector<SizeValues>());
  const Workload workload = fixed_at(reproducer.workload, reproducer.sizes());
  const std::vector<Port>& ports = workload.graph.inputs();
  if (ports.size() > tensors.size() || ports.size() != workload.inputs.size() ||
      workload.graph.outputs().size() != 1 + workload.other_outputs.size())
    throw InputError("the reproducer is damaged: its tensors do not match its graph");
  for (size_t index = 0; index < ports.size(); ++index) {
    span_of(workload.graph.type(ports[index].value).shape, workload.inputs[index]);
    reproducer.inputs[ports[index].name] = tensors.last(ports.size())[index];
  }
  for (size_t index = 0; index < workload.graph.outputs().size(); ++index)
    span_of(workload.graph.type(workload.graph.outputs()[index].value).shape, workload.output_at(index));
  return reproducer;
}

}  // namespace

Reproducer make_reproducer(const Package& package, const WrongKernel& kernel,
                           std::span<const Target> targets) {
  const Step& step = kernel.step;
  const bool on_device = package.programs.at(step.launches.at(0).program).runs_on == Memory::Device;
  const Precision precision =
      uses_half(step.graph, targets.front()) &&
              (on_device || (!targets.front().is_gpu() && targets.front().has_half_arithmetic()))
          ? Precision::Fp16
          : Precision::Fp32;
  Reproducer reproducer{workload_of(step), {step.schedule, step.config},
                        step.target,       package.opt_level,
                        precision,         package.threads};
  if (on_device) reproducer.device = package.device;
  if (!step.samples.empty()) reproducer.workload.samples = {kernel.sizes};
  for (size_t index = 0; index < kernel.inputs.size(); ++index)
    reproducer.inputs[reproducer.workload.graph.inputs().at(index).name] = kernel.inputs[index];
  return reproducer;
}

void save_reproducer(const Reproducer& reproducer, const std::filesystem::path& path) {
  const Workload& workload = reproducer.workload;
  Archive archive;
  Json json = {{"graph", graph_to_json(workload.graph, archive.tensors)},
               {"input_layouts", workload.inputs},
               {"output_layout", workload.output},
               {"schedule", reproducer.choice.schedule},
               {"config", reproducer.choice.config},
               {"target", reproducer.target},
               {"opt_level", reproducer.opt_level},
               {"precision", reproducer.precision == Precision::Fp16 ? "fp16" : "fp32"},
               {"threads", reproducer.threads}};
  if (workload.shares_weights) json["shares_weights"] = true;
  if (workload.is_in_place) json["in_place"] = true;
  if (!workload.other_outputs.empty()) json["other_output_layouts"] = workload.other_outputs;
  if (!workload.samples.empty()) json["sizes"] = workload.samples;
  if (reproducer.device) json["device"] = *reproducer.device;
  for (const Port& port : workload.graph.inputs()) archive.tensors.push_back(reproducer.inputs.at(port.name));
  archive.text = to_text(json);
  save_archive(archive, kReproducerFormat, path);
}

Reproducer load_reproducer(const std::filesystem::path& path) {
  const Archive archive = load_archive(path, kReproducerFormat);
  return read_json(archive.text, "the reproducer is damaged",
                   [&](const Json& json) { return read_reproducer(json, archive.tensors); });
}

}  // namespace tilewright
