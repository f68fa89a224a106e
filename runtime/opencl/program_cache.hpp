// Built OpenCL programs on disk, shared by every process of the user.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

#include "runtime/device.hpp"

namespace tilewright::opencl {

/// Empty where there is no cache.
std::filesystem::path default_cache_folder(const DeviceProfile& device);

/// Nothing here fails: what cannot be read is missing, and what cannot be written is built again next time.
/// `find` and `store` may be called from several threads.
class ProgramCache {
 public:
  /// An empty folder keeps nothing.
  explicit ProgramCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  bool is_enabled() const { return !folder_.empty(); }

  /// `key` is a hash. Drivers crash on damaged binaries, so an entry that fails its checksum is missing.
  std::optional<std::string> find(const std::string& key) const;
  /// Whether there is an entry, which may yet prove damaged.
  bool has(const std::string& key) const;
  void store(const std::string& key, const std::string& binary);

  /// If anything was stored, removes the entries that were used longest ago, until the rest fit in
  /// $TILEWRIGHT_CACHE_MB. Other files in the folder are left alone.
  void trim() const;

 private:
  std::filesystem::path folder_;
  std::atomic<bool> has_grown_ = false;
};

}  // namespace tilewright::opencl
