// open_runtime LIBRARY PACKAGE: opens the runtime privately, from a program that has no libm, and prints what
// the package makes of x = {0, 1, 2, 3}.
#include <dlfcn.h>
#include <stdio.h>

#include "runtime/c_api.h"

#define CALL(name) ((__typeof__(name)*)dlsym(library, #name))

int main(int argc, char** argv) {
  void* library = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library || dlsym(RTLD_DEFAULT, "logf")) return 1;
  float x[4] = {0, 1, 2, 3}, y[4] = {0};
  tw_package* package = NULL;
  tw_session* session = NULL;
  if (CALL(tw_package_load)(argv[2], &package) || CALL(tw_session_create)(package, NULL, &session) ||
      CALL(tw_session_bind)(session, "x", x, sizeof x) || CALL(tw_session_bind)(session, "y", y, sizeof y) ||
      CALL(tw_session_run)(session)) {
    (void)fprintf(stderr, "%s\n", CALL(tw_last_error)());
    return 1;
  }
  printf("%f %f %f %f\n", y[0], y[1], y[2], y[3]);
  return 0;
}
