#include "runtime/device.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/error.hpp"

namespace tilewright {
namespace {

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Adreno often gives its model in the version string alone, and people call PoCL by its platform.
bool is_named(const DeviceProfile& device, std::string_view name) {
  const std::string names = device.device_name + '\n' + device.device_version + '\n' + device.platform_name;
  return lower_case(names).find(lower_case(std::string(name))) != std::string::npos;
}

}  // namespace

bool DeviceProfile::has_extension(std::string_view name) const {
  return std::find(extensions.begin(), extensions.end(), name) != extensions.end();
}

size_t select_device(const std::vector<DeviceProfile>& devices, std::string_view selector) {
  if (devices.empty()) {
    const std::string why = why_no_devices();
    throw DeviceError("no OpenCL device was found: {}",
                      why.empty() ? "install a driver, or use the target cpu" : why);
  }
  size_t index = 0;
  const char* const end = std::to_address(selector.end());
  const auto parsed = std::from_chars(std::to_address(selector.begin()), end, index);
  const bool is_index = parsed.ec == std::errc() && parsed.ptr == end;
  if (is_index && index < devices.size()) return index;

  // A number of three digits or more can be a model, as in "650"; a shorter one is a mistaken index.
  const bool is_name = !is_index || selector.size() >= 3;
  const auto rank = [&](size_t position) {
    return std::pair(devices[position].kind == DeviceKind::Gpu,
                     devices[position].kind == DeviceKind::Gpu ? devices[position].compute_units : 0);
  };
  size_t best = devices.size();
  std::string choices;
  for (size_t position = 0; position < devices.size(); ++position) {
    choices += fmt::format("{}{} ({})", position > 0 ? ", " : "", position, devices[position].device_name);
    if (is_name && is_named(devices[position], selector) &&
        (best == devices.size() || rank(position) > rank(best))) {
      best = position;
    }
  }
  if (best == devices.size())
    throw InputError("no OpenCL device matches \"{}\"; expected one of: {}", selector, choices);
  return best;
}

}  // namespace tilewright
