#include "runtime/json.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <functional>

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 3> kKindNames = {"gpu", "cpu", "other"};
constexpr std::array<std::string_view, 3> kMemoryNames = {"local", "global", "none"};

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

[[noreturn]] void refuse_value(const Json& device, const char* key, std::string_view wanted) {
  throw InputError("a device's {} is {}; expected {}", key, to_text(device[key]), wanted);
}

/// A number may be written as 4e9.
bool is_whole(const Json& value) {
  if (value.is_number_float())
    return std::abs(value.get<double>()) < 0x1p62 && std::fmod(value.get<double>(), 1) == 0;
  return value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX : value.is_number_integer();
}

/// What a field of this type takes, if `value` is not that; else empty.
template <typename Field>
std::string_view expectation(const Json& value, const Field& /*field*/) {
  const auto is_list_of = [&](auto test) {
    return value.is_array() && std::all_of(value.begin(), value.end(), test);
  };
  if constexpr (std::is_same_v<Field, std::string>) return value.is_string() ? "" : "a text in quotes";
  if constexpr (std::is_same_v<Field, int64_t>)
    return is_whole(value) ? "" : "a whole number, without quotes";
  if constexpr (std::is_same_v<Field, std::vector<std::string>>)
    return is_list_of(std::mem_fn(&Json::is_string)) ? "" : "a list of texts";
  if constexpr (std::is_same_v<Field, std::vector<int64_t>>)
    return is_list_of(is_whole) ? "" : "a list of whole numbers";
  return is_list_of(is_whole) && value.size() >= 3 ? "" : "a list of 3 whole numbers";
}

/// The position among `words` of a value in either case; 0 if it is left out.
size_t word_among(const Json& device, const char* key, const std::array<std::string_view, 3>& words) {
  if (!is_given(device, key)) return 0;
  const std::string given = device[key].is_string() ? device[key].get<std::string>() : "";
  const auto* found = std::ranges::find_if(words, [&](std::string_view word) {
    return std::ranges::equal(given, word, {}, [](unsigned char letter) { return std::tolower(letter); });
  });
  if (found == words.end())
    refuse_value(device, key, fmt::format("{}, {} or {}", words[0], words[1], words[2]));
  return found - words.begin();
}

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

void to_json(Json& json, const TensorType& type) {
  json = {{"dtype", type.dtype}, {"shape", type.live.empty() ? Json(type.shape) : Json(type.live)}};
}

void from_json(const Json& json, TensorType& type) {
  const auto sizes = json.at("shape").get<Sizes>();
  type = sizes.is_fixed() ? TensorType{json.at("dtype"), sizes.fixed()}
                          : TensorType::of(json.at("dtype"), sizes);
}

void to_json(Json& json, const Layout& layout) {
  json = {{"strides", layout.strides},
          {"offset", layout.offset},
          {"storage", layout.storage},
          {"image_width", layout.image_width}};
}

void from_json(const Json& json, Layout& layout) {
  layout = {json.at("strides").get<Sizes>(), json.at("offset").get<Size>(), json.at("storage"),
            json.at("image_width")};
}

void to_json(Json& json, const DeviceProfile& device) {
  json = {{"kind", kKindNames.at(static_cast<size_t>(device.kind))},
          {"local_mem_type", device.dedicated_local_mem ? "local" : "global"},
          {"simulated", device.simulated},
          {"assumed", device.assumed}};
  for_each_field(device, [&](const char* key, const auto& field) { json[key] = field; });
  if (device.compute_capability > 0) json["compute_capability"] = device.compute_capability;
}

void from_json(const Json& json, DeviceProfile& device) {
  device = {};
  if (is_given(json, "assumed")) json["assumed"].get_to(device.assumed);
  const auto read = [&](const char* key, auto& field) {
    if (!is_given(json, key)) return void(device.assumed.emplace_back(key));
    if (const std::string_view wanted = expectation(json[key], field); !wanted.empty())
      refuse_value(json, key, wanted);
    json[key].get_to(field);
  };
  for_each_field(device, read);
  if (is_given(json, "compute_capability")) read("compute_capability", device.compute_capability);
  if (!is_given(json, "local_mem_type")) device.assumed.emplace_back("local_mem_type");
  device.dedicated_local_mem = word_among(json, "local_mem_type", kMemoryNames) != 1;
  device.kind = static_cast<DeviceKind>(word_among(json, "kind", kKindNames));
  if (is_given(json, "simulated") && !json["simulated"].is_boolean())
    refuse_value(json, "simulated", "true or false");
  device.simulated = is_given(json, "simulated") && json["simulated"].get<bool>();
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
