// Large blocks of host memory.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "core/error.hpp"

namespace tilewright {

/// Zeroed pages of their own. Huge ones, where the system gives them, spare kernels many TLB misses.
inline std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  // AddressSanitizer knows the bounds of what comes from `new`, and not of mapped pages.
  constexpr std::align_val_t kLine{64};
  return {new (kLine) std::byte[bytes](), [=](std::byte* start) { ::operator delete[](start, kLine); }};
#else
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw DeviceError("cannot allocate {} bytes of host memory", bytes);
  madvise(pages, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* start) { munmap(start, bytes); }};
#endif
}

}  // namespace tilewright
