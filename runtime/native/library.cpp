#include "runtime/native/library.hpp"

#include <dlfcn.h>
#include <linux/memfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/error.hpp"

namespace tilewright {

NativeLibrary::NativeLibrary(std::span<const std::byte> image)
    // Android's libc has no wrapper for this call before API 30.
    : descriptor_(static_cast<int>(syscall(SYS_memfd_create, "tilewright-kernels", MFD_CLOEXEC))) {
  std::string failure;
  if (descriptor_ < 0 || write(descriptor_, image.data(), image.size()) != std::ssize(image)) {
    failure = std::generic_category().message(errno);
  } else {
    handle_ = dlopen(fmt::format("/proc/self/fd/{}", descriptor_).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    failure = dlerror();
  }
  if (descriptor_ >= 0) close(descriptor_);
  throw DeviceError("cannot load the package's native code: {}", failure);
}

NativeLibrary::~NativeLibrary() {
  dlclose(handle_);
  close(descriptor_);
}

NativeEntry NativeLibrary::find(const std::string& name) const {
  void* const symbol = dlsym(handle_, name.c_str());
  if (symbol == nullptr) throw DeviceError("the package's native code has no function {}", name);
  return reinterpret_cast<NativeEntry>(symbol);
}

}  // namespace tilewright
