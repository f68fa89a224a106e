#include "runtime/package_file.hpp"

#include <algorithm>

#include "core/files.hpp"
#include "ops/graph_json.hpp"
#include "ops/json_numbers.hpp"
#include "runtime/json.hpp"
#include "runtime/requirements.hpp"
#include "runtime/validation.hpp"

namespace tilewright {

NLOHMANN_JSON_SERIALIZE_ENUM(Memory, {{Memory::Host, "host"},
                                      {Memory::Device, "device"},
                                      {Memory::Dynamic, "dynamic"}})
NLOHMANN_JSON_SERIALIZE_ENUM(StepKind, {{StepKind::Kernel, "kernel"},
                                        {StepKind::Reference, "reference"},
                                        {StepKind::Transfer, "transfer"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layer, name, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(View, buffer, type, layout)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NamedView, name, view)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IndexCheck, layer, count, extent)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffer, memory, dtype, elements, image_width, pool, pool_offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Program, runs_on, entry, source, local_memory_bytes, subgroup_size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, program, arguments, groups, group_size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, kind, layers, target, schedule, config, tuned, reason, flops, inputs,
                                   outputs, launches)
// The fields that hold tensors or graphs, or may be absent, are added below.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Package, target, opt_level, threads, native_platform, native_features,
                                   buffers, programs, steps, inputs, outputs)

namespace {

Package read_package(const Json& json, std::span<const Tensor> tensors) {
  check_numbers(json, {"max_kernel_ms"});
  Package package = json;
  const auto tensor = [&](const Json& index) -> const Tensor& {
    if (index.get<size_t>() >= tensors.size())
      throw InputError("the package is damaged: a tensor is missing");
    return tensors[index.get<size_t>()];
  };
  package.max_kernel_ms = json.value("max_kernel_ms", 0.0);
  if (json.contains("device")) package.device = json["device"].get<DeviceProfile>();
  if (json.contains("computed_indices")) {
    package.computed_indices = json["computed_indices"].get<View>();
    json.at("index_checks").get_to(package.index_checks);
  }
  if (json.contains("native_library")) {
    const auto code = tensor(json["native_library"]).bytes();
    package.native_library.assign(code.begin(), code.end());
  }

  // Tensors share the file's memory. What stays on the host beside a device is copied out, so that this
  // memory is freed once the device has its weights.
  const bool has_device = uses_opencl(package);
  const auto kept = [&](const Json& index) { return has_device ? tensor(index).clone() : tensor(index); };
  for (size_t id = 0; id < package.buffers.size(); ++id) {
    const Json& stored = json["buffers"][id];
    Buffer& buffer = package.buffers[id];
    if (stored.contains("constant"))
      buffer.constant =
          buffer.memory == Memory::Device ? tensor(stored["constant"]) : kept(stored["constant"]);
  }
  for (size_t index = 0; index < package.steps.size(); ++index) {
    if (package.steps[index].kind != StepKind::Reference) continue;
    const Json& stored = json["steps"][index];
    std::vector<Tensor> constants;
    for (const Json& constant : stored.at("constants")) constants.push_back(kept(constant));
    package.steps[index].graph = graph_from_json(stored.at("graph").get<std::string>(), constants);
  }
  for (size_t index = 0; index < package.inputs.size(); ++index) {
    const Json& stored = json["inputs"][index];
    if (stored.contains("fixed")) package.inputs[index].fixed = kept(stored["fixed"]);
    package.inputs[index].indexed_extent = stored.value("indexed_extent", int64_t{0});
  }
  validate(package);
  return package;
}

}  // namespace

Archive package_to_archive(const Package& package) {
  Archive archive;
  const auto store = [&](const Tensor& tensor) {
    archive.tensors.push_back(tensor);
    return archive.tensors.size() - 1;
  };
  Json json = package;
  json["max_kernel_ms"] = package.max_kernel_ms;
  if (package.device) json["device"] = *package.device;
  if (package.computed_indices) {
    json["computed_indices"] = *package.computed_indices;
    json["index_checks"] = package.index_checks;
  }
  if (!package.native_library.empty()) {
    Tensor code({DType::UInt8, {std::ssize(package.native_library)}});
    std::copy(package.native_library.begin(), package.native_library.end(), code.bytes().begin());
    json["native_library"] = store(code);
  }
  for (size_t id = 0; id < package.buffers.size(); ++id) {
    if (const auto& constant = package.buffers[id].constant)
      json["buffers"][id]["constant"] = store(*constant);
  }
  for (size_t index = 0; index < package.steps.size(); ++index) {
    if (package.steps[index].kind != StepKind::Reference) continue;
    Json& stored = json["steps"][index];
    std::vector<Tensor> constants;
    stored["graph"] = graph_to_json(package.steps[index].graph, constants);
    stored["constants"] = Json::array();
    for (const Tensor& constant : constants) stored["constants"].push_back(store(constant));
  }
  for (size_t index = 0; index < package.inputs.size(); ++index) {
    if (const auto& fixed = package.inputs[index].fixed) json["inputs"][index]["fixed"] = store(*fixed);
    if (const int64_t extent = package.inputs[index].indexed_extent; extent != 0)
      json["inputs"][index]["indexed_extent"] = extent;
  }
  archive.text = to_text(json);
  return archive;
}

Package package_from_archive(const Archive& archive) {
  return read_json(archive.text, "the package is damaged",
                   [&](const Json& json) { return read_package(json, archive.tensors); });
}

void save_package(const Package& package, const std::filesystem::path& path) {
  save_archive(package_to_archive(package), kPackageFormat, path);
}

Package load_package(const std::filesystem::path& path) {
  return package_from_archive(load_archive(path, kPackageFormat));
}

std::string package_to_bytes(const Package& package) {
  return pack_archive(package_to_archive(package), kPackageFormat);
}

Package package_from_bytes(std::span<const std::byte> bytes) {
  return package_from_archive(unpack_archive(text_of(bytes), kPackageFormat));
}

}  // namespace tilewright
