// Whole files, read with clear errors and written so that a crash or a full disk leaves the old one.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>

namespace tilewright {

/// Opens a file for binary reading. A missing or unreadable file, or a folder, is an InputError.
std::ifstream open_file(const std::filesystem::path& path);

std::string read_file(const std::filesystem::path& path);

/// Writes to a temporary file beside `path`, which takes its place on `commit` and is removed otherwise.
/// A device or a pipe, such as /dev/stdout, is written in place. Every failure is an InputError.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_, temporary_;
  int descriptor_ = -1;
};

/// Replaces a file's contents atomically.
void write_file(const std::filesystem::path& path, std::string_view contents);

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace tilewright
