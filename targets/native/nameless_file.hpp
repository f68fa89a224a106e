// A temporary file that is gone however the process ends.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "core/error.hpp"

namespace tilewright::targets {

class NamelessFile {
 public:
  NamelessFile() {
    const char* chosen = std::getenv("TMPDIR");
    const std::filesystem::path folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor_ >= 0) return;
    // Some file systems have no such files. There the file has a name for a moment, in which a signal leaves
    // it.
    std::string name = folder / "tilewright-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) {
      throw InputError("cannot make a temporary file in {}: {}; set TMPDIR to a folder that can be written",
                       folder.string(), std::generic_category().message(errno));
    }
    unlink(name.c_str());
  }
  NamelessFile(const NamelessFile&) = delete;
  NamelessFile& operator=(const NamelessFile&) = delete;
  ~NamelessFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  std::filesystem::path path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

}  // namespace tilewright::targets
