// Mesa looks for its library of built-in functions in /usr/lib/clc. Preloaded, this sends it under
// $MESA_ROOT. NOLINTNEXTLINE(bugprone-reserved-identifier): it is glibc's own switch for RTLD_NEXT.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int open_moved(const char* function, const char* path, int flags, int mode) {
  static const char kFolder[] = "/usr/lib/clc/";
  char moved[4096];
  if (strncmp(path, kFolder, sizeof kFolder - 1) == 0 &&
      snprintf(moved, sizeof moved, "%s%s", getenv("MESA_ROOT"), path) > 0)
    path = moved;
  return ((int (*)(const char*, int, ...))dlsym(RTLD_NEXT, function))(path, flags, mode);
}

int open(const char* path, int flags, int mode) { return open_moved("open", path, flags, mode); }
int open64(const char* path, int flags, int mode) { return open_moved("open64", path, flags, mode); }
