// A file whose bytes are used where the system caches them, so that processes share them and none is copied.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace tilewright {

/// The file may be deleted or replaced while it is mapped, but must not be written to.
class MappedFile {
 public:
  /// A failure is an InputError that says only what went wrong.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::byte> bytes() const { return bytes_; }
  /// Gives back the memory of these bytes, if they are the file's. They come back when they are next read.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace tilewright
