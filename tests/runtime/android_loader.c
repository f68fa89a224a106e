// Stands in for Android's loader, when it is preloaded. Like that one, it refuses to open a memfd by its
// path.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// As in the NDK's android/dlext.h.
typedef struct {
  uint64_t flags;
  void* reserved_addr;
  size_t reserved_size;
  int relro_fd, library_fd;
  int64_t library_fd_offset;
  void* library_namespace;
} android_dlextinfo;
enum { ANDROID_DLEXT_USE_LIBRARY_FD = 0x10 };

static void* open_as_linux(const char* path, int flags) {
  return ((void* (*)(const char*, int))dlsym(RTLD_NEXT, "dlopen"))(path, flags);
}

void* dlopen(const char* path, int flags) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  return open_as_linux(path && strncmp(path, "/proc/", 6) == 0 ? "/permission denied" : path, flags);
}

void* android_dlopen_ext(const char* name, int flags, const android_dlextinfo* info) {
  char path[64] = "/no descriptor";
  if (info->flags & ANDROID_DLEXT_USE_LIBRARY_FD && info->library_fd_offset == 0)
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", info->library_fd);
  (void)fprintf(stderr, "android_dlopen_ext %s\n", name);
  return open_as_linux(path, flags);
}
