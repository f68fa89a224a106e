// The processor that this program runs on.
#pragma once

#include <string>
#include <vector>

namespace tilewright {

/// The processor's own name for itself.
std::string host_processor();

/// This machine in the words of Package::native_platform, such as "arm-64-linux".
std::string host_platform();

/// The features of Package::native_features that this processor has.
std::vector<std::string> host_features();

}  // namespace tilewright
