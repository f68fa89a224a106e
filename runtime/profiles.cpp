#include "runtime/profiles.hpp"

#include <algorithm>

#include "core/files.hpp"
#include "runtime/json.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

constexpr std::string_view kShippedProfiles =
#include "shipped_profiles.inc"
    ;

/// Unknown values that follow from known ones, or from the least that OpenCL 1.2 allows a GPU.
DeviceProfile read_profile(const Json& json) {
  if (!json.is_object() || !json.contains("device_name"))
    throw InputError("expected a device profile, as `tilewright devices --json` writes it");
  DeviceProfile profile = json;
  const auto is_unknown = [&](const char* key) { return json.value(key, Json()).is_null(); };
  const int64_t items = profile.max_work_group_size;
  if (is_unknown("max_work_item_sizes"))
    profile.max_work_item_sizes = {items, items, std::min<int64_t>(items, 64)};
  if (is_unknown("max_alloc")) profile.max_alloc = std::max(profile.max_alloc, profile.global_mem / 4);
  if (is_unknown("image2d_max_width")) profile.image2d_max_width = 8192;
  if (is_unknown("image2d_max_height")) profile.image2d_max_height = 8192;
  profile.simulated = true;
  return profile;
}

DeviceProfile read_best_profile(const Json& json) {
  const Json& listed = json.contains("devices") ? json["devices"] : json;
  if (!listed.is_array()) return read_profile(listed);
  std::vector<DeviceProfile> profiles;
  for (const Json& entry : listed) {
    // The list also has the processor, which is no OpenCL device.
    if (entry.value("target", "") != "cpu") profiles.push_back(read_profile(entry));
  }
  if (profiles.empty()) throw InputError("the profile lists no OpenCL device");
  return profiles[select_device(profiles, "")];
}

}  // namespace

std::map<std::string, DeviceProfile> shipped_profiles() {
  std::map<std::string, DeviceProfile> profiles;
  for (const Json& entry : parse_json(kShippedProfiles)) profiles[entry.at("id")] = read_profile(entry);
  return profiles;
}

DeviceProfile find_profile(const std::string& id_or_path) {
  std::string ids;
  for (const auto& [id, profile] : shipped_profiles()) {
    if (id == id_or_path) return profile;
    ids += (ids.empty() ? "" : ", ") + id;
  }
  if (std::error_code ignored; !std::filesystem::exists(id_or_path, ignored)) {
    throw InputError(
        "unknown profile \"{}\"; expected a file saved from `tilewright devices --json`, or one of: {}",
        id_or_path, ids);
  }
  return read_json(read_file(id_or_path), id_or_path + " is not a device profile in UTF-8 JSON",
                   [&](const Json& json) {
                     try {
                       return read_best_profile(json);
                     } catch (const InputError& error) {
                       throw InputError("{}: {}", id_or_path, error.what());
                     }
                   });
}

DeviceProfile limited_to(DeviceProfile profile, const DeviceProfile& stand_in,
                         std::vector<std::string>& removed) {
  const auto limit = [&](std::string_view name, int64_t& value, int64_t available) {
    if (value <= available) return;
    removed.push_back(fmt::format("{} above {}", name, available));
    value = available;
  };
  limit("work-groups", profile.max_work_group_size, stand_in.max_work_group_size);
  limit("local memory", profile.local_mem_size, stand_in.local_mem_size);
  limit("kernel parameters", profile.max_parameter_size, stand_in.max_parameter_size);
  limit("image widths", profile.image2d_max_width, stand_in.image2d_max_width);
  limit("image heights", profile.image2d_max_height, stand_in.image2d_max_height);
  for (size_t axis = 0; axis < 3; ++axis) {
    int64_t& items = profile.max_work_item_sizes[axis];
    items = std::min(items, stand_in.max_work_item_sizes[axis]);
  }
  // Of the many extensions, only these change the kernels.
  for (const char* extension : {"cl_khr_fp16", "cl_khr_fp64", "cl_intel_subgroups",
                                "cl_intel_subgroups_short", "cl_intel_required_subgroup_size"}) {
    if (!compiles_extension(stand_in, extension) && std::erase(profile.extensions, extension) > 0)
      removed.emplace_back(extension);
  }
  std::erase_if(profile.subgroup_sizes, [&](int64_t width) {
    return std::count(stand_in.subgroup_sizes.begin(), stand_in.subgroup_sizes.end(), width) == 0;
  });
  return profile;
}

}  // namespace tilewright
