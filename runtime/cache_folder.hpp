// Where sessions keep what they have learnt of a device, unless they are told another place.
#pragma once

#include <cstdlib>
#include <filesystem>

namespace tilewright {

inline constexpr const char* kCacheVariable = "TILEWRIGHT_CACHE_DIR";

/// $TILEWRIGHT_CACHE_DIR, or "tilewright" in the user's cache folder; empty where there is no cache.
inline std::filesystem::path user_cache_folder() {
  if (const char* folder = std::getenv(kCacheVariable)) return folder;
  if (const char* folder = std::getenv("XDG_CACHE_HOME"); folder != nullptr && *folder != '\0')
    return std::filesystem::path(folder) / "tilewright";
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0')
    return std::filesystem::path(home) / ".cache" / "tilewright";
  return {};
}

}  // namespace tilewright
