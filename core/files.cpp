#include "core/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <sstream>

#include "core/error.hpp"

namespace tilewright {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::ifstream open_file(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw InputError("cannot read {}: it is a folder, and a file was expected", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot read {}: {}", path.string(), last_error());
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << open_file(path).rdbuf();
  return std::move(contents).str();
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path_, ignored);
  if (exists(status) && !is_regular_file(status)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Renaming over a link would replace the link, and not the file that it names.
    if (exists(status)) path_ = std::filesystem::canonical(path_);
    temporary_ = path_.parent_path() / fmt::format(".tilewright-{:08x}.part", std::random_device{}());
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ >= 0 && exists(status))
      std::filesystem::permissions(temporary_, status.permissions(), ignored);
  }
  if (descriptor_ < 0) fail();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  if (fdatasync(descriptor_) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
}

void AtomicFile::fail() const { throw InputError("cannot write {}: {}", path_.string(), last_error()); }

void write_file(const std::filesystem::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(bytes_of(contents));
  file.commit();
}

}  // namespace tilewright
