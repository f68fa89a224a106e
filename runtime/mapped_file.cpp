#include "runtime/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "core/error.hpp"

namespace tilewright {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const off_t size = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
  void* const start =
      size < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
  const int failure = errno;
  if (descriptor >= 0) close(descriptor);
  if (start == MAP_FAILED) throw InputError("{}", std::generic_category().message(failure));
  bytes_ = {static_cast<std::byte*>(start), static_cast<size_t>(size)};
}

MappedFile::~MappedFile() { munmap(bytes_.data(), bytes_.size()); }

void MappedFile::release(std::span<const std::byte> part) const {
  const size_t offset = reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (offset >= bytes_.size()) return;
  const size_t before = offset % sysconf(_SC_PAGESIZE);
  madvise(&bytes_[offset - before], before + part.size(), MADV_DONTNEED);
}

}  // namespace tilewright
