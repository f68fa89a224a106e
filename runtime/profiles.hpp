// Profiles of devices that are not here, to compile for and to simulate.
#pragma once

#include <map>
#include <string>

#include "runtime/device.hpp"

namespace tilewright {

/// By id, such as "mali-g52". profiles.json holds what the devices report, and where that was published.
std::map<std::string, DeviceProfile> shipped_profiles();

/// A shipped profile by id, or a file saved from `tilewright devices --json`, of which the best device is
/// taken.
DeviceProfile find_profile(const std::string& id_or_path);

/// The profile, cut down to what `stand_in` can do as well. `removed` gets a phrase for each cut.
DeviceProfile limited_to(DeviceProfile profile, const DeviceProfile& stand_in,
                         std::vector<std::string>& removed);

}  // namespace tilewright
