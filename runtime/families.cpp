#include "runtime/families.hpp"

#include <algorithm>
#include <cctype>

namespace tilewright {
namespace {

using enum GpuFamily;

/// The number that follows `prefix` and any letters or brackets, as 740 in "Adreno (TM) 740". 0 if none does.
int model_after(const std::string& words, std::string_view prefix) {
  const size_t start = words.find(prefix);
  const size_t digits = start == std::string::npos ? start : words.find_first_of("0123456789\n", start);
  int model = 0;
  for (size_t at = digits; at < words.size() && at < digits + 4 && words[at] >= '0' && words[at] <= '9'; ++at)
    model = 10 * model + (words[at] - '0');
  return model;
}

/// Names without a number, such as Mali-LODX, belong to the G610.
GpuFamily mali_family(const std::string& words) {
  if (words.find("Mali-T") != std::string::npos) return Midgard;
  const int model = std::max(model_after(words, "Mali-G"), model_after(words, "Immortalis-G"));
  if (std::ranges::count(std::array{31, 51, 52, 71, 72, 76}, model) > 0) return Bifrost;
  if (model == 0 || model % 100 == 10) return MaliG610;
  return model > 50 && model < 100 ? Valhall : Mali5th;
}

/// Mesa's name for an Adreno 740 is FD740.
GpuFamily adreno_family(const std::string& words) {
  const int model = words.starts_with("FD") ? model_after(words, "FD")
                                            : std::max(model_after(words, "Adreno"),
                                                       model_after(words.substr(words.find('\n')), "Adreno"));
  return model >= 800 ? Adreno8 : model >= 700 ? Adreno7 : model >= 600 || model < 300 ? Adreno6 : Adreno5;
}

}  // namespace

Library library_for(const DeviceProfile& device) {
  if (device.kind != DeviceKind::Gpu) return Library::OpenCl;
  // Adreno may give its name only in the version, or give just its maker's.
  std::string words = device.device_name + " " + device.device_version + " " + device.platform_name + " [" +
                      device.device_vendor + "]";
  std::ranges::transform(words, words.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto mentions = [&](const char* word) { return words.find(word) != std::string::npos; };
  if (mentions("adreno") || mentions("qualcomm") || mentions("freedreno")) return Library::Adreno;
  if (mentions("mali") || mentions("immortalis") || mentions("[arm]")) return Library::Mali;
  return mentions("intel") ? Library::IntelGen9 : Library::OpenCl;
}

GpuFamily family_of(const DeviceProfile& device, Library assumed) {
  const std::string words = device.device_name + "\n" + device.device_version;
  const Library maker = library_for(device);
  switch (maker == Library::OpenCl ? assumed : maker) {
    case Library::Mali: return mali_family(words);
    case Library::Adreno: return adreno_family(words);
    case Library::IntelGen9:
      if (words.find("Arc") != std::string::npos) return Arc;
      return device.has_extension("cl_intel_subgroup_local_block_io") ? Gen12 : Gen9;
    default: return Other;
  }
}

}  // namespace tilewright
