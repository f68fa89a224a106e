#include "runtime/json.hpp"

#include <algorithm>

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 3> kKindNames = {"gpu", "cpu", "other"};

/// Calls `visit(key, field)` for the fields that JSON holds as they are.
template <typename Profile, typename Visit>
void for_each_field(Profile& device, Visit visit) {
  visit("platform_name", device.platform_name);
  visit("device_name", device.device_name);
  visit("device_vendor", device.device_vendor);
  visit("device_version", device.device_version);
  visit("driver_version", device.driver_version);
  visit("compute_units", device.compute_units);
  visit("max_work_group_size", device.max_work_group_size);
  visit("max_work_item_sizes", device.max_work_item_sizes);
  visit("local_mem_size", device.local_mem_size);
  visit("max_alloc", device.max_alloc);
  visit("global_mem", device.global_mem);
  visit("base_address_alignment_bits", device.base_address_alignment_bits);
  visit("image2d_max_width", device.image2d_max_width);
  visit("image2d_max_height", device.image2d_max_height);
  visit("max_parameter_size", device.max_parameter_size);
  visit("max_constant_buffer", device.max_constant_buffer);
  visit("subgroup_sizes", device.subgroup_sizes);
  visit("extensions", device.extensions);
}

bool is_given(const Json& json, const char* key) { return json.contains(key) && !json[key].is_null(); }

void check_profile(const DeviceProfile& device) {
  for_each_field(device, [](const char* key, const auto& field) {
    if constexpr (std::is_same_v<decltype(field), const int64_t&>) {
      if (field < 0) throw InputError("a device's {} is {}; expected a size", key, field);
    }
  });
  const auto& items = device.max_work_item_sizes;
  if (std::min({device.compute_units, device.max_work_group_size, items[0], items[1], items[2]}) < 1)
    throw InputError("a device's compute_units and work-group sizes must be at least 1");
}

}  // namespace

void to_json(Json& json, DType dtype) { json = to_string(dtype); }

void from_json(const Json& json, DType& dtype) {
  const auto parsed = parse_dtype(json.get<std::string>());
  if (!parsed) throw InputError("{} is not a dtype", to_text(json));
  dtype = *parsed;
}

void to_json(Json& json, const TensorType& type) { json = {{"dtype", type.dtype}, {"shape", type.shape}}; }

void from_json(const Json& json, TensorType& type) { type = {json.at("dtype"), json.at("shape")}; }

void to_json(Json& json, const Layout& layout) {
  json = {{"strides", layout.strides},
          {"offset", layout.offset},
          {"storage", layout.storage},
          {"image_width", layout.image_width}};
}

void from_json(const Json& json, Layout& layout) {
  layout = {json.at("strides"), json.at("offset"), json.at("storage"), json.at("image_width")};
}

void to_json(Json& json, const DeviceProfile& device) {
  json = {{"kind", kKindNames.at(static_cast<size_t>(device.kind))},
          {"local_mem_type", device.dedicated_local_mem ? "local" : "global"},
          {"simulated", device.simulated},
          {"assumed", device.assumed}};
  for_each_field(device, [&](const char* key, const auto& field) { json[key] = field; });
}

void from_json(const Json& json, DeviceProfile& device) {
  device = {};
  if (is_given(json, "assumed")) json["assumed"].get_to(device.assumed);
  for_each_field(device, [&](const char* key, auto& field) {
    if (is_given(json, key)) {
      json[key].get_to(field);
    } else {
      device.assumed.emplace_back(key);
    }
  });
  if (is_given(json, "local_mem_type")) {
    device.dedicated_local_mem = json["local_mem_type"] != "global";
  } else {
    device.assumed.emplace_back("local_mem_type");
  }
  const auto* kind = std::find(kKindNames.begin(), kKindNames.end(), json.value("kind", "gpu"));
  device.kind =
      kind == kKindNames.end() ? DeviceKind::Other : static_cast<DeviceKind>(kind - kKindNames.begin());
  device.simulated = json.value("simulated", false);
  check_profile(device);
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text) {
  // Copying or printing a value recurses, so depth is bounded before either can happen.
  constexpr int kMaxDepth = 16;
  int depth = 0;
  bool in_string = false;
  for (size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (letter == '\\') ++index;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if ((letter == '[' || letter == '{') && ++depth > kMaxDepth)
      throw InputError("the JSON nests more than {} deep", kMaxDepth);
  }
  return Json::parse(text);
}

}  // namespace tilewright
