// A shared object loaded from memory.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "runtime/native/thread_pool.hpp"

namespace tilewright {

/// Failures are DeviceErrors.
class NativeLibrary {
 public:
  explicit NativeLibrary(std::span<const std::byte> image);
  NativeLibrary(const NativeLibrary&) = delete;
  NativeLibrary& operator=(const NativeLibrary&) = delete;
  ~NativeLibrary();

  NativeEntry find(const std::string& name) const;

 private:
  /// Open for as long as the library is: the loader knows libraries by name, and the name holds this number.
  int descriptor_ = -1;
  void* handle_ = nullptr;
};

}  // namespace tilewright
