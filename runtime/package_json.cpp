#include "runtime/package_json.hpp"

#include <algorithm>

#include "ops/graph_json.hpp"
#include "ops/json_origin.hpp"
#include "runtime/requirements.hpp"
#include "runtime/validation.hpp"

namespace tilewright {

NLOHMANN_JSON_SERIALIZE_ENUM(Memory, {{Memory::Host, "host"},
                                      {Memory::Device, "device"},
                                      {Memory::Dynamic, "dynamic"}})
NLOHMANN_JSON_SERIALIZE_ENUM(StepKind, {{StepKind::Kernel, "kernel"},
                                        {StepKind::Reference, "reference"},
                                        {StepKind::Transfer, "transfer"},
                                        {StepKind::Loop, "loop"},
                                        {StepKind::Check, "check"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layer, name, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(View, buffer, type, layout)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NamedView, name, view)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(IndexCheck, layer, count, extent, among)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Repeat, steps, counter, limit, trips)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SizeRule, left, right, allows_less, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StateBuffer, name, view)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StateUse, state, before, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffer, memory, dtype, elements, image_width, pool, pool_offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Program, runs_on, entry, source, local_memory_bytes, subgroup_size)
void to_json(Json& json, const Launch& launch) {
  json = {{"program", launch.program},
          {"arguments", launch.arguments},
          {"groups", launch.groups},
          {"group_size", launch.group_size}};
  if (!launch.scalars.empty()) json["scalars"] = launch.scalars;
  if (launch.live_groups.is_live()) json["live_groups"] = launch.live_groups;
}
void from_json(const Json& json, Launch& launch) {
  launch = {json.at("program"),    json.at("arguments"),           json.at("groups"),
            json.at("group_size"), json.value("scalars", Sizes()), json.value("live_groups", Size())};
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Convoy::Member, step, launch)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Convoy, program, arguments, members, most_groups)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, kind, layers, target, schedule, config, tuned, reason, flops, inputs,
                                   outputs, launches)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WeightPacking, batches, taps, depth, columns, block,
                                                padded_depth, steps, run)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WeightMatrix, starts, depth_stride, column_stride)
// The fields that hold tensors or graphs, or may be absent, are added below.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Package, target, opt_level, threads, native_platform, native_features,
                                   buffers, programs, steps)

namespace {

void write_entry(const Entry& entry, const Store& store, Json& json) {
  json["inputs"] = entry.inputs;
  json["outputs"] = entry.outputs;
  for (size_t index = 0; index < entry.inputs.size(); ++index) {
    const NamedView& port = entry.inputs[index];
    if (port.fixed) json["inputs"][index]["fixed"] = store(*port.fixed);
    if (port.indexed_extent != 0) json["inputs"][index]["indexed_extent"] = port.indexed_extent;
  }
  write_origin(entry.origin, json);
  if (!entry.state_uses.empty()) json["state_uses"] = entry.state_uses;
  if (!entry.rules.empty()) json["rules"] = entry.rules;
  if (!entry.preset.empty()) json["preset"] = entry.preset;
  if (entry.first_step > 0) json["first_step"] = entry.first_step;
  if (entry.commit_steps > 0) json["commit_steps"] = entry.commit_steps;
}

template <typename Field>
void read_optional(const Json& json, const char* key, Field& field) {
  if (json.contains(key)) json[key].get_to(field);
}

void read_entry(const Json& json, const Fetch& fetch, Entry& entry) {
  json.at("inputs").get_to(entry.inputs);
  json.at("outputs").get_to(entry.outputs);
  for (size_t index = 0; index < entry.inputs.size(); ++index) {
    const Json& stored = json["inputs"][index];
    if (stored.contains("fixed")) entry.inputs[index].fixed = fetch(stored["fixed"]);
    read_optional(stored, "indexed_extent", entry.inputs[index].indexed_extent);
  }
  entry.origin = read_origin(json);
  read_optional(json, "state_uses", entry.state_uses);
  read_optional(json, "rules", entry.rules);
  read_optional(json, "preset", entry.preset);
  read_optional(json, "first_step", entry.first_step);
  read_optional(json, "commit_steps", entry.commit_steps);
}

/// The fields that only some steps have.
void write_step(const Step& step, const Store& store, Json& json) {
  if (!step.conditions.empty()) json["conditions"] = step.conditions;
  if (step.variant > 0) json["variant"] = step.variant;
  if (!step.samples.empty()) json["sample"] = step.samples.back();
  if (step.kind == StepKind::Loop) json["repeat"] = step.repeat;
  if (step.kind == StepKind::Check) json["checks"] = step.checks;
  if (step.kind != StepKind::Reference) return;
  std::vector<Tensor> constants;
  json["graph"] = graph_to_json(step.graph, constants);
  json["constants"] = Json::array();
  for (const Tensor& constant : constants) json["constants"].push_back(store(constant));
}

void read_step(const Json& json, const Fetch& fetch, Step& step) {
  read_optional(json, "conditions", step.conditions);
  read_optional(json, "variant", step.variant);
  if (json.contains("sample")) step.samples = {json["sample"].get<SizeValues>()};
  read_optional(json, "repeat", step.repeat);
  read_optional(json, "checks", step.checks);
  if (step.kind != StepKind::Reference) return;
  std::vector<Tensor> constants;
  for (const Json& constant : json.at("constants")) constants.push_back(fetch(constant));
  step.graph = graph_from_json(json.at("graph").get<std::string>(), constants);
}

Json write_recipe(const Recipe& recipe, const Store& store) {
  Json json = {{"source", store(recipe.source.values)}};
  if (recipe.packing) json.update({{"matrix", recipe.source}, {"packing", *recipe.packing}});
  if (recipe.mixing) json["mixing"] = store(*recipe.mixing);
  if (recipe.scales) json["scales"] = store(*recipe.scales);
  return json;
}

Recipe read_recipe(const Json& json, const Fetch& fetch) {
  Recipe recipe{{fetch(json.at("source"))}};
  read_optional(json, "matrix", recipe.source);
  if (json.contains("packing")) recipe.packing = json["packing"].get<WeightPacking>();
  if (json.contains("mixing")) recipe.mixing = fetch(json["mixing"]);
  if (json.contains("scales")) recipe.scales = fetch(json["scales"]);
  return recipe;
}

Json write_self_test(const SelfTest& test, const Store& store) {
  Json json = {{"entry", test.entry}, {"inputs", Json::array()}, {"outputs", Json::array()}};
  for (const auto& [name, tensor] : test.inputs)
    json["inputs"].push_back({{"name", name}, {"tensor", store(tensor)}});
  for (const auto& [name, output] : test.outputs) {
    json["outputs"].push_back({{"name", name},
                               {"tensor", store(output.expected)},
                               {"relative", output.tolerance.relative},
                               {"per_element", output.tolerance.per_element},
                               {"absolute", output.tolerance.absolute},
                               {"hangs_on_a_choice", output.hangs_on_a_choice}});
  }
  return json;
}

SelfTest read_self_test(const Json& json, const Fetch& fetch) {
  SelfTest test{json.at("entry")};
  for (const Json& input : json.at("inputs")) test.inputs[input.at("name")] = fetch(input.at("tensor"));
  for (const Json& output : json.at("outputs")) {
    test.outputs[output.at("name")] = {
        fetch(output.at("tensor")),
        {output.at("relative"), output.at("per_element"), output.at("absolute")},
        output.at("hangs_on_a_choice")};
  }
  return test;
}

}  // namespace

Package variant_from_json(const Json& json, const Fetch& tensor, const Fetch& copy) {
  Package package = json;
  read_optional(json, "max_kernel_ms", package.max_kernel_ms);
  read_optional(json, "variant_name", package.variant_name);
  read_optional(json, "convoys", package.convoys);
  if (json.contains("device")) package.device = json["device"].get<DeviceProfile>();
  if (json.contains("self_test")) package.self_test = read_self_test(json["self_test"], tensor);
  if (json.contains("native_library")) {
    const Tensor code = tensor(json["native_library"]);
    package.native_library.assign(code.bytes().begin(), code.bytes().end());
  }
  const Fetch& kept = uses_opencl(package) ? copy : tensor;
  for (size_t id = 0; id < package.buffers.size(); ++id) {
    const Json& stored = json["buffers"][id];
    Buffer& buffer = package.buffers[id];
    if (stored.contains("recipe")) {
      buffer.recipe = read_recipe(stored["recipe"], tensor);
      buffer.constant = Tensor();
    }
    if (stored.contains("constant"))
      buffer.constant = (buffer.memory == Memory::Device ? tensor : kept)(stored["constant"]);
  }
  for (size_t index = 0; index < package.steps.size(); ++index)
    read_step(json["steps"][index], kept, package.steps[index]);
  // Version 1 had at most one check, which came last and was no step.
  if (json.contains("computed_indices")) {
    package.steps.push_back({.kind = StepKind::Check,
                             .schedule = "check",
                             .inputs = {json["computed_indices"].get<View>()},
                             .checks = json.at("index_checks")});
  }
  read_entry(json, kept, package);
  for (const Json& stored : json.value("other_entries", Json::array()))
    read_entry(stored, kept, package.other_entries.emplace_back());
  read_optional(json, "states", package.states);
  for (size_t index = 0; index < package.states.size(); ++index) {
    if (const Json& stored = json["states"][index]; stored.contains("initial"))
      package.states[index].initial = kept(stored["initial"]);
  }
  validate(package);
  return package;
}

Json variant_to_json(const Package& package, const Store& store) {
  Json json = package;
  json["max_kernel_ms"] = package.max_kernel_ms;
  if (!package.variant_name.empty()) json["variant_name"] = package.variant_name;
  if (!package.convoys.empty()) json["convoys"] = package.convoys;
  if (package.device) json["device"] = *package.device;
  if (package.self_test) json["self_test"] = write_self_test(*package.self_test, store);
  if (!package.native_library.empty()) {
    Tensor code({DType::UInt8, {std::ssize(package.native_library)}});
    std::copy(package.native_library.begin(), package.native_library.end(), code.bytes().begin());
    json["native_library"] = store(code);
  }
  for (size_t id = 0; id < package.buffers.size(); ++id) {
    const Buffer& buffer = package.buffers[id];
    if (buffer.recipe) json["buffers"][id]["recipe"] = write_recipe(*buffer.recipe, store);
    if (buffer.constant && !buffer.recipe) json["buffers"][id]["constant"] = store(*buffer.constant);
  }
  for (size_t index = 0; index < package.steps.size(); ++index)
    write_step(package.steps[index], store, json["steps"][index]);
  write_entry(package, store, json);
  for (const Entry& entry : package.other_entries)
    write_entry(entry, store, json["other_entries"].emplace_back());
  for (const StateBuffer& state : package.states) {
    Json& stored = json["states"].emplace_back(state);
    if (state.initial) stored["initial"] = store(*state.initial);
  }
  return json;
}

}  // namespace tilewright
