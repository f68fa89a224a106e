// Links the object files of native kernels into one shared object.
#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

namespace tilewright::targets {

/// Keeps the objects in a temporary folder for as long as it lives.
class Linker {
 public:
  Linker() = default;
  Linker(const Linker&) = delete;
  Linker& operator=(const Linker&) = delete;
  ~Linker();

  /// Where to write the object of this name. Any thread may ask.
  std::filesystem::path add(const std::string& name);
  /// Runs ld.lld, which links for every architecture. Empty if there are no objects.
  std::vector<std::byte> link() const;

 private:
  std::mutex mutex_;
  std::filesystem::path folder_;
  std::vector<std::string> objects_;
};

}  // namespace tilewright::targets
