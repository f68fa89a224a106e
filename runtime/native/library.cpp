#include "runtime/native/library.hpp"

#include <dlfcn.h>
#include <linux/memfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/error.hpp"

namespace tilewright {
namespace {

/// Android's android_dlextinfo.
struct AndroidOptions {
  static constexpr uint64_t kUseDescriptor = 0x10, kForceLoad = 0x40;

  uint64_t flags = 0;
  void* reserved_address = nullptr;
  size_t reserved_size = 0;
  int relro_descriptor = -1, descriptor = -1;
  int64_t offset = 0;
  void* library_namespace = nullptr;
};

/// An Android app may map its own memfd, but may not open it again by a path.
void* open_library(int descriptor) {
  using Open = void* (*)(const char*, int, const AndroidOptions*);
  if (const auto open = reinterpret_cast<Open>(dlsym(RTLD_DEFAULT, "android_dlopen_ext"))) {
    const AndroidOptions options{.flags = AndroidOptions::kUseDescriptor | AndroidOptions::kForceLoad,
                                 .descriptor = descriptor};
    return open(fmt::format("libtilewright-kernels-{}.so", descriptor).c_str(), RTLD_NOW | RTLD_LOCAL,
                &options);
  }
  return dlopen(fmt::format("/proc/self/fd/{}", descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace

NativeLibrary::NativeLibrary(std::span<const std::byte> image)
    // Android's libc has no wrapper for this call before API 30.
    : descriptor_(static_cast<int>(syscall(SYS_memfd_create, "tilewright-kernels", MFD_CLOEXEC))) {
  std::string failure;
  if (descriptor_ < 0 || write(descriptor_, image.data(), image.size()) != std::ssize(image)) {
    failure = std::generic_category().message(errno);
  } else {
    handle_ = open_library(descriptor_);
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
