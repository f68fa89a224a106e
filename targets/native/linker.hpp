// Links the object files of native kernels into one shared object.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace tilewright::targets {

/// Its temporary files have no names, so nothing is left behind however the process ends.
class Linker {
 public:
  /// `write` makes the object of this name, at the path that it is given. Any thread may add one.
  void add(const std::string& name, const std::function<void(const std::filesystem::path&)>& write);
  /// For a platform such as "arm-64-android". Each object exports the function of its name. Empty if there
  /// are no objects.
  std::vector<std::byte> link(std::string_view platform) const;

 private:
  std::mutex mutex_;
  /// By name, since threads add theirs in any order and a package should come out the same each time.
  std::map<std::string, std::string> objects_;
};

}  // namespace tilewright::targets
